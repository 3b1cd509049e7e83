# Translates the slots of a chunked layer. The clamp is for the buffer's unused end.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_decode
    edits: &translated
      - match: |
          kv_indices = self.forward_metadata.kv_indices
        append: |
          if self.use_sliding_window_kv_pool and layer.use_irope:
              buffer = getattr(self, "cuda_graph_kv_indices", None)
              if buffer is not None and buffer.data_ptr() == kv_indices.data_ptr():
                  kv_indices = buffer  # A captured draft step was given only the buffer's start.
              to_swa = self.token_to_kv_pool.full_to_swa_index_mapping
              kv_indices = to_swa[kv_indices.clamp(0, len(to_swa) - 1)]
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_extend
    edits: *translated
