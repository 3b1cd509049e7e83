# Gives the full layers' paged pass the prefix alone.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.update_sliding_window
    edits:
      - match: |
          use_sliding_window_kv_pool = (
        prepend: |
          if wrapper_id == 1 and use_ragged:
              paged_kernel_lens, kv_start_idx = prefix_lens, None
