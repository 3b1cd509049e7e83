# Gives the kernel the distance between rows, which exceeds their width in a slice of padded logits.
patches:
  - target: sglang.kernels.ops.grammar.bitmask_ops.apply_token_bitmask_inplace_triton
    edits:
      - match: logits_shape[1],
        replacement: logits.stride(0) if logits.ndim == 2 else logits_shape[1],
