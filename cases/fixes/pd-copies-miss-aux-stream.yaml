# Before pages are handed out or backed up, also waits for the side stream of the step in flight.
patches:
  - target: sglang.srt.disaggregation.decode.DecodePreallocQueue._pre_alloc
    preamble: |
      for step in self.scheduler.inflight_steps:
          if (done := getattr(step.result, "side_stream_done", None)) is not None:
              self.scheduler.forward_stream.wait_event(done)
              self.scheduler.schedule_stream.wait_event(done)
    edits: []
  - target: sglang.srt.managers.scheduler.Scheduler.update_running_batch
    edits:
      - match: old_available_tokens = self.token_to_kv_pool_allocator.available_size()
        prepend: |
          if self.disaggregation_mode == DisaggregationMode.DECODE:
              for step in self.inflight_steps:
                  if (done := getattr(step.result, "side_stream_done", None)) is not None:
                      self.forward_stream.wait_event(done)
                      self.schedule_stream.wait_event(done)
