# Copies no more rows than both tensors have, as the CPU's version does.
patches:
  - target: sglang.kernels.ops.memory.memcpy_triton.memcpy_triton
    edits:
      - match: BLOCK_SIZE = 8192
        append: sz = sz.clamp(max=min(len(src), len(dst)))
