# Casts the query and passes the scales for FA4 too, as its decode path does. MLA's prefill is left
# as it is, since it does not hand the kernel the cache.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.prepare_paged_mha_query
    edits:
      - match: |
          not fa4_casts_kv and layer.head_dim <= 256 and (not is_prefill or ver != 4)
        replacement: |
          not fa4_casts_kv
          and layer.head_dim <= 256
          and (not is_prefill or ver != 4 or not self.use_mla)
