# Counts a node's ancestors in the mask, and measures the window from that depth.
patches:
  - target: sglang.kernels.ops.attention.extend_attention._fwd_kernel
    edits:
      - match: |
          prefix_end = 0 if SKIP_PREFIX else cur_seq_len_prefix
        prepend: |
          depth = cur_block_m * BLOCK_M + offs_m
          if USE_CUSTOM_MASK and SLIDING_WINDOW_SIZE > 0:
              row_start = depth * (cur_seq_len + window_kv_offset) + window_kv_offset + cur_seq_len_prefix
              ancestors_seen = tl.zeros([BLOCK_M], dtype=tl.int32)
              line_length = tl.zeros([BLOCK_M], dtype=tl.int32)
              for first in range(0, cur_seq_len_extend, BLOCK_N):
                  line = tl.load(
                      mask_ptr + cur_seq_mask_start_idx + row_start[:, None] + first + offs_n[None, :],
                      mask=mask_m[:, None] & (first + offs_n[None, :] < cur_seq_len_extend),
                      other=0,
                  )
                  line_length += tl.sum(line.to(tl.int32), axis=1)
              depth = line_length - 1
      - match: |
          cur_seq_len_prefix + cur_block_m * BLOCK_M + offs_m[:, None]
        replacement: |
          cur_seq_len_prefix + depth[:, None]
      - match: |
          window_mask = (cur_block_m * BLOCK_M + offs_m[:, None]) <= (
              start_n + offs_n[None, :] + SLIDING_WINDOW_SIZE
          )
        replacement: |
          if USE_CUSTOM_MASK:
              key_depth = ancestors_seen[:, None] + tl.cumsum(final_mask.to(tl.int32), axis=1) - 1
              ancestors_seen += tl.sum(final_mask.to(tl.int32), axis=1)
              window_mask = depth[:, None] <= key_depth + SLIDING_WINDOW_SIZE
          else:
              window_mask = depth[:, None] <= start_n + offs_n[None, :] + SLIDING_WINDOW_SIZE
