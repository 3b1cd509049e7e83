# Takes no checkpoint at a length that the radix tree cannot name.
patches:
  - target: sglang.srt.managers.schedule_batch.ScheduleBatch._mamba_radix_cache_v2_req_prepare_for_extend
    edits:
      - match: mask = boundary is not None
        replacement: mask = boundary is not None and boundary % self.tree_cache.page_size == 0
