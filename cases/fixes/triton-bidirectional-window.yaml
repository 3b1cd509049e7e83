# Applies the window ahead of the query too, when the layer is not causal.
patches:
  - target: sglang.kernels.ops.attention.extend_attention._fwd_kernel
    edits:
      - match: |
          SKIP_TILE = False
          if USE_CUSTOM_MASK or SLIDING_WINDOW_SIZE > 0:
        prepend: |
          if SLIDING_WINDOW_SIZE > 0 and not IS_CAUSAL:
              ahead = start_n + offs_n[None, :] - cur_block_m * BLOCK_M - offs_m[:, None]
              final_mask &= ahead <= SLIDING_WINDOW_SIZE
