# Takes the result in flight before a retraction, so that the tokens catch up with the state.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.update_running_batch
    preamble: |
      if (
          self.disaggregation_mode == DisaggregationMode.DECODE
          and self.last_batch
          and self.inflight_steps
          and self.req_to_token_pool.holds_state_slots
          and (TEST_RETRACT or not batch.check_decode_mem())
      ):
          step = self.inflight_steps.popleft()
          self.process_batch_result(step.batch, step.result)
          self.last_batch = None
    edits: []
