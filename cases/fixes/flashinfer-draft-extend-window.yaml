# Gathers all keys, and plans the kernel with the window.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.update_sliding_window
    edits:
      - match: |
          use_sliding_window_kv_pool = (
        prepend: |
          extends_draft = hasattr(spec_info, "num_accept_tokens")
          if extends_draft:
              paged_kernel_lens, paged_kernel_lens_sum = seq_lens, seq_lens_sum
      - match: |
          if (wrapper_id == 0 and not use_ragged and spec_info is None)
        replacement: |
          if (wrapper_id == 0 and not use_ragged and (spec_info is None or extends_draft))
