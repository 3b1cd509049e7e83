# Drops the target's hidden states only if no request asks for them.
patches:
  - target: sglang.srt.speculative.dflash_worker_v2.DFlashWorkerV2.forward_batch_generation
    edits:
      - match: |
          logits_output.hidden_states = None
          self._after_target_prefill(
        replacement: |
          if not batch.return_hidden_states:
              logits_output.hidden_states = None
          self._after_target_prefill(
      - match: |
          logits_output.hidden_states = None
          self._after_target_verify(
        replacement: |
          if not batch.return_hidden_states:
              logits_output.hidden_states = None
          self._after_target_verify(
  - target: sglang.srt.speculative.dspark_components.dspark_worker_v2.DSparkWorkerV2._forward_prefill
    edits:
      - match: logits_output.hidden_states = None
        replacement: &only_if_unasked |
          if not batch.return_hidden_states:
              logits_output.hidden_states = None
  - target: sglang.srt.speculative.dspark_components.dspark_worker_v2.DSparkWorkerV2._forward_decode
    edits:
      - match: logits_output.hidden_states = None
        replacement: *only_if_unasked
