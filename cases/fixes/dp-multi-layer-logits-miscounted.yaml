# Counts each row of the window, as EAGLE does: under DP attention each gets logits.
patches:
  - target: sglang.srt.speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker._draft_extend_for_decode
    edits:
      - match: 'if staged and self.draft_extend_num_front_tokens:'
        prepend: draft_extend_input.num_tokens_for_logprob_per_req = draft_extend_input.num_tokens_per_req
