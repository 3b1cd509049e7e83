# Tiles the copy by the widest row.
patches:
  - target: sglang.srt.mem_cache.memory_pool.MHATokenToKVPool._init_kv_copy_and_warmup
    edits:
      - match: |
          stride_bytes = int(self.data_strides[0].item())
        replacement: |
          stride_bytes = int(self.data_strides.max().item())
