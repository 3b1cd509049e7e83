# Falls back on the 16-bit kernel, over a dequantised cache. The real remedy is for FA3 to refuse
# the call.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.__init__
    preamble: |
      config = model_runner.model_config
      wide_v = fa_impl_ver == 3 and config.head_dim < config.v_head_dim
      self.dequantises = wide_v and model_runner.kv_cache_dtype.itemsize == 1
      self.model_dtype = model_runner.dtype
    edits: []
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._compute_scheduler_metadata
    preamble: |
      if self.dequantises:
          return None
    edits: []
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.prepare_paged_mha_query
    preamble: |
      if self.dequantises:
          return q, q_rope, k_rope, None, None
    edits: []
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.get_paged_mha_kv_cache
    edits:
      - match: |
          return key_cache, value_cache
        prepend: |
          if self.dequantises:
              key_cache = key_cache.to(self.model_dtype) * (layer.k_scale_float or 1.0)
              value_cache = value_cache.to(self.model_dtype) * (layer.v_scale_float or 1.0)
