# Casts the query and passes the scales for FA4 too, as its decode path does. MLA's prefill is left
# as it is, since it does not hand the kernel the cache.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          and self.fa_impl_ver != 4
        replacement: |
          and (self.fa_impl_ver != 4 or not self.use_mla)
