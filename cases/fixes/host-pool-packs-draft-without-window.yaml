# A draft's plain pool has only full layers.
patches:
  - target: sglang.srt.mem_cache.hybrid_cache.hybrid_pool_assembler._mtp_full_device_pools
    edits:
      - match: |
          pool.full_kv_pool
          for pool in params.mtp_draft_device_pools
          if pool.full_kv_pool.layer_num
        replacement: |
          full
          for pool in params.mtp_draft_device_pools
          if (full := getattr(pool, "full_kv_pool", pool)).layer_num
  - target: sglang.srt.mem_cache.hybrid_cache.hybrid_pool_assembler._mtp_swa_device_pools
    edits:
      - match: for pool in params.mtp_draft_device_pools
        append: if hasattr(pool, "swa_kv_pool")
