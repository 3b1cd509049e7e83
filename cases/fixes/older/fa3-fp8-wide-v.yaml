# Falls back on the 16-bit kernel, over a dequantised cache. The real remedy is for FA3 to refuse
# the call.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          and layer.head_dim <= 256
        append: |
          and layer.v_head_dim <= layer.head_dim
      - match: |
          key_cache, value_cache = self.token_to_kv_pool.get_kv_buffer(layer.layer_id)
        append: |
          if layer.v_head_dim > layer.head_dim and key_cache.dtype != q.dtype:
              key_cache = key_cache.to(q.dtype) * (layer.k_scale_float or 1.0)
              value_cache = value_cache.to(q.dtype) * (layer.v_scale_float or 1.0)
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          and layer.head_dim <= 256
        append: |
          and layer.v_head_dim <= layer.head_dim
      - match: |
          key_cache, value_cache = self.token_to_kv_pool.get_kv_buffer(layer.layer_id)
        append: |
          if layer.v_head_dim > layer.head_dim and key_cache.dtype != q.dtype:
              key_cache = key_cache.to(q.dtype) * (layer.k_scale_float or 1.0)
              value_cache = value_cache.to(q.dtype) * (layer.v_scale_float or 1.0)
