format: 1
bug: >-
  FA4 is barred from decode.
backend: fa4
oracle: exception
case:
  {mode: decode, requests: [{prefix: 1}]}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
        preamble: |
          assert self.fa_impl_ver == 3, "decode needs FA3"
        edits: []
