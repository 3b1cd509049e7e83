# Lets each model pad a copy of the batch.
patches:
  - target: sglang.srt.speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker._draft_extend_for_decode
    edits:
      - match: |
          draft_logits_output = self.draft_runner_list[step].forward(
          forward_batch
          )
        replacement: |
          import copy
          draft_logits_output = self.draft_runner_list[step].forward(copy.copy(forward_batch))
