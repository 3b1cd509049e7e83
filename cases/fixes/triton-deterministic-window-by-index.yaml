# A row of the mask has the prefix and the node's ancestors, so counting along it gives positions.
patches:
  - target: sglang.kernels.ops.attention.extend_attention._fwd_kernel_unified
    edits:
      - match: start_k, end_k = 0, cur_seq_kv_len
        append: |
          keys_before = tl.zeros([BLOCK_M], dtype=tl.int32)
          keys_in_all = tl.zeros([BLOCK_M], dtype=tl.int32)
          if USE_CUSTOM_MASK and SLIDING_WINDOW_SIZE > 0:
              rows = (cur_block_m * BLOCK_M + offs_m[:, None]) * (cur_seq_kv_len + cur_window_start)
              for first in range(0, cur_seq_kv_len, BLOCK_N):
                  line = tl.load(
                      mask_ptr + cur_seq_mask_start_idx + rows + cur_window_start + first + offs_n[None, :],
                      mask=mask_m[:, None] & (first + offs_n[None, :] < cur_seq_kv_len),
                      other=0,
                  )
                  keys_in_all += tl.sum((line != 0).to(tl.int32), axis=1)
      - match: final_mask &= window_mask
        prepend: |
          if USE_CUSTOM_MASK and IS_CAUSAL:
              keys_so_far = keys_before[:, None] + tl.cumsum(final_mask.to(tl.int32), axis=1)
              keys_before += tl.sum(final_mask.to(tl.int32), axis=1)
              window_mask = keys_in_all[:, None] <= keys_so_far + SLIDING_WINDOW_SIZE
