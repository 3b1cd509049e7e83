# A batch that gets no padding stays idle.
patches:
  - target: sglang.srt.model_executor.forward_batch_info.ForwardBatch.prepare_mlp_sync_batch
    edits:
      - match: and not self.spec_info.is_draft_input()
        append: and num_tokens > 0
