# A weight update also waits for the side stream of the step that is still in flight.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.wait_for_launched_forward
    edits:
      - match: self.schedule_stream.wait_stream(self.forward_stream)
        append: |
          for step in self.inflight_steps:
              if (done := getattr(step.result, "side_stream_done", None)) is not None:
                  self.schedule_stream.wait_event(done)
