# Accumulates the dot product in float32.
patches:
  - target: sglang.kernels.ops.attention.decode_attention._fwd_kernel_stage1
    edits:
      - match: |
          qk = tl.sum(q[None, :] * k, 1)
        replacement: |
          qk = tl.sum(q[None, :].to(tl.float32) * k.to(tl.float32), 1)
