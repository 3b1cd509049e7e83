# Frees the SWA slots that no transfer has filled, before the prompt is cached.
patches:
  - target: sglang.srt.disaggregation.decode_schedule_batch_mixin.ScheduleBatchDisaggregationDecodeMixin.process_prebuilt
    edits:
      - match: "checkpoint_kv_cache(req, self.tree_cache)"
        prepend: |
          allocator = self.token_to_kv_pool_allocator
          for name in () if self.tree_cache.disable else allocator.window_pool_names():
              unsent = req.kv.kv_committed_len - self.tree_cache.kv_storage().retained_window_lengths()[name]
              unsent -= unsent % allocator.page_size
              own = max(req.kv.get_evicted_seqlen(name), req.kv.cache_protected_len)
              if unsent > own:
                  allocator.free_swa(self.req_to_token_pool.req_to_token[req.kv.req_pool_idx, own:unsent])
                  req.kv.set_evicted_seqlen(name, unsent)
