# Passes each query's first key in the place of the window's start, as the other kernel's fix does.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._forward_extend_unified
    edits:
      - match: extend_kv_indices = forward_batch.out_cache_loc
        prepend: |
          if self.attention_chunk_size and layer.use_irope:
              chunks = forward_batch.positions[: len(q)] // self.attention_chunk_size
              sliding_window_size, window_start_pos = -2, chunks * self.attention_chunk_size
  - target: sglang.kernels.ops.attention.extend_attention._fwd_kernel_unified
    edits:
      - match: SKIP_TILE = False
        prepend: |
          if SLIDING_WINDOW_SIZE == -2:
              first_keys = window_start_pos + cur_seq_q_start_idx
              own = tl.load(first_keys + cur_block_m * BLOCK_M + offs_m, mask=mask_m, other=0)
              new = start_n + offs_n - cur_seq_prefix_len
              theirs = tl.load(first_keys + new, mask=mask_n & (new >= 0), other=0)
              final_mask &= tl.where(new >= 0, theirs, start_n + offs_n)[None, :] >= own[:, None]
      - match: 'if USE_CUSTOM_MASK or SLIDING_WINDOW_SIZE > 0:'
        replacement: 'if USE_CUSTOM_MASK or SLIDING_WINDOW_SIZE != -1:'
