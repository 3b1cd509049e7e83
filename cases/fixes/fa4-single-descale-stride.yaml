# Gives a lone scale a stride of 1. Larger ones get theirs when FA4 copies them.
patches:
  - target: sglang.kernels.ops.attention.flash_attention_v4.flash_attn_varlen_func
    preamble: |
      k_descale, v_descale = (
          t.as_strided((1, 1), (1, 1)) if t is not None and t.shape == (1, 1) else t
          for t in (k_descale, v_descale)
      )
    edits: []
