# Multiplies in float32, as well as summing in it.
patches:
  - target: sglang.kernels.ops.attention.decode_attention._fwd_kernel_stage1
    edits:
      - match: |
          qk = tl.sum((q[None, :] * k).to(tl.float32), 1)
        replacement: |
          qk = tl.sum(q[None, :].to(tl.float32) * k.to(tl.float32), 1)
