# Takes the way out that chunked-prefill-starves-decode's fix adds, while arriving requests hold slots.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.update_running_batch
    edits:
      - match: old_ratio = self.new_token_ratio_tracker.current
        append: |
          if self.disaggregation_mode == DisaggregationMode.DECODE and (
              len(self.disagg_decode_transfer_queue.queue)
              or len(self.waiting_queue)
              or self.disagg_decode_transfer_queue.has_pending_deferred_releases()
          ):
              batch.shares_pool_with_a_chunk = True
  # With less reserved than a step takes, two requests would retract each other for ever.
  - target: sglang.srt.disaggregation.decode.DecodePreallocQueue.__init__
    edits:
      - match: self.num_reserved_decode_tokens = num_reserved_decode_tokens
        replacement: |
          from sglang.srt.mem_cache.allocation_sizing import get_decode_ahead

          self.num_reserved_decode_tokens = max(num_reserved_decode_tokens, get_decode_ahead())
