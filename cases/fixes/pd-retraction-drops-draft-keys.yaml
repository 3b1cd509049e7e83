# Backs up the draft's pool under the same slots as the target's.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.run_event_loop
    preamble: |
      decodes = self.disaggregation_mode == DisaggregationMode.DECODE and self.draft_worker is not None
      self.token_to_kv_pool_allocator.draft_pool = self.draft_worker.primary_draft_kv_pool if decodes else None
    edits: []
  - target: sglang.srt.managers.req.Req.offload_kv_cache
    preamble: |
      if (draft_pool := getattr(token_to_kv_pool_allocator, "draft_pool", None)) is not None:
          slots = req_to_token_pool.req_to_token[self.kv.req_pool_idx, : self.seqlen - 1]
          self.draft_backup = draft_pool.get_cpu_copy(slots)
    edits: []
  - target: sglang.srt.managers.req.Req.load_kv_cache
    preamble: |
      if (draft_pool := getattr(token_to_kv_pool_allocator, "draft_pool", None)) is not None:
          slots = req_to_token_pool.req_to_token[self.kv.req_pool_idx, : self.seqlen - 1]
          draft_pool.load_cpu_copy(self.draft_backup, slots)
    edits: []
