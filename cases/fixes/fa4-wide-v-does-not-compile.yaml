# Pads Q and K to V's size, which copies the cache at each call. The real remedy is for FA4 to
# refuse the call: choosing its tile by V's size compiles, and then makes an illegal access.
patches:
  - target: sglang.kernels.ops.attention.flash_attention_v4.flash_attn_varlen_func
    preamble: |
      if qv is None and v.shape[-1] > q.shape[-1]:
          q, k = (torch.nn.functional.pad(t, (0, v.shape[-1] - t.shape[-1])) for t in (q, k))
    edits: []
