# Captures the target's hidden states on a server that may be asked for them.
patches:
  - target: sglang.srt.speculative.eagle_worker_v2.EAGLEWorkerV2._forward_prefill_batch
    edits:
      - match: if self.speculative_algorithm.is_standalone()
        replacement: if self.speculative_algorithm.is_standalone() and not batch.return_hidden_states
  - target: sglang.srt.speculative.eagle_utils.eagle_prepare_for_verify
    edits:
      - match: if target_worker.model_runner.spec_algorithm.is_standalone()
        append: and not batch.return_hidden_states
