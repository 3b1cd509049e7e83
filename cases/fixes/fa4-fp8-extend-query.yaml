# Casts the query and passes the scales for FA4 too, as its decode path does.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          and self.fa_impl_ver != 4
