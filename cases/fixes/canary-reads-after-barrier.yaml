# With the canary on, the scheduler waits for the whole step.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler._apply_war_barrier
    edits:
      - match: ev = runner.shared_read_done_event
        replacement: |
          # The canary reads req_to_token inside the forward, after the metadata is planned.
          ev = runner.shared_read_done_event if runner.canary_manager is None else None
