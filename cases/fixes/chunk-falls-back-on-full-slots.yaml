# With no chunk metadata, takes the table of the pool that the layer lives in. A tree's second pass
# is left to the fix of chunk-in-trees.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          if is_swa_layer and self.use_sliding_window_kv_pool:
        replacement: |
          # Chunked layers live in the SWA pool too, but have no window size.
          is_chunked_layer = self.has_local_attention and layer.use_irope
          if (is_swa_layer or is_chunked_layer) and self.use_sliding_window_kv_pool:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          if is_swa_layer and self.use_sliding_window_kv_pool:
        replacement: |
          # Chunked layers live in the SWA pool too, but have no window size.
          is_chunked_layer = self.has_local_attention and layer.use_irope
          if self.use_sliding_window_kv_pool and (
              is_swa_layer or is_chunked_layer
          ):
