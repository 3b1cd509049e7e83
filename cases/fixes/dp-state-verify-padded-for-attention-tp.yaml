# Pads a hybrid target's verify to whole requests, as DSPARK's is.
patches:
  - target: sglang.srt.model_executor.forward_batch_info.ForwardBatch.prepare_mlp_sync_batch
    edits:
      - match: prefill_mask = (
        prepend: |
          verifies = self.spec_info is not None and not self.spec_info.is_draft_input()
          if verifies and not self.is_extend_in_batch and mambaish_config(model_runner.model_config):
              if not self.spec_algorithm.is_dspark():
                  dspark_block_alignment = lcm(attn_tp_size, self.spec_info.num_tokens_per_req)
