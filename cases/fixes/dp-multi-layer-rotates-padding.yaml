# Rotates the tokens of real requests only.
patches:
  - target: sglang.srt.speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker._draft_extend_for_decode
    edits:
      - match: |
          forward_batch.extend_start_loc,
          forward_batch.extend_seq_lens,
        replacement: |
          forward_batch.extend_start_loc,
          forward_batch.extend_seq_lens[: len(select_index)],
