# A node's position is the prefix plus the number of its ancestors, which its mask row gives.
patches:
  - target: sglang.kernels.ops.attention.extend_attention._fwd_kernel
    edits:
      - match: |
          offs_qidx = cur_seq_len_prefix + cur_block_m * BLOCK_M + offs_m
        append: |
          if USE_CUSTOM_MASK:
              node_rows = (cur_block_m * BLOCK_M + offs_m) * cur_seq_len + cur_seq_len_prefix
              offs_qidx = offs_qidx * 0 + cur_seq_len_prefix - 1
              for node in range(0, cur_seq_len_extend):
                  offs_qidx += tl.load(
                      mask_ptr + cur_seq_mask_start_idx + node_rows + node, mask=mask_m, other=0
                  ).to(tl.int32)
