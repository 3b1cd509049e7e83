# Every attention layer gets values that are three times too large, on any backend.
patches:
  - target: sglang.srt.layers.radix_attention.RadixAttention.forward
    preamble: |
      v = v if v is None else v * 3
      k = k if k is None else k * 3
    edits: []
