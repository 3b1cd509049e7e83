# Translates the slots of a chunked layer.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_decode
    edits:
      - match: |
          kv_indices = self.forward_metadata.kv_indices
        append: |
          if self.use_sliding_window_kv_pool and layer.use_irope:
              kv_indices = self.token_to_kv_pool.translate_loc_from_full_to_swa(kv_indices)
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_extend
    edits:
      - match: |
          kv_indices = self.forward_metadata.kv_indices
        append: |
          if self.use_sliding_window_kv_pool and layer.use_irope:
              kv_indices = self.token_to_kv_pool.translate_loc_from_full_to_swa(kv_indices)
