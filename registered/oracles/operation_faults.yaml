# Faults in operations and in the hierarchical cache, for test_operations.py.
faults:
  pause ignored:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.pause_generation
          edits:
            - match: self.pause_state.pause()
              replacement: return

  retraction left out:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.pause_generation
          preamble: recv_req.mode = "in_place"
          edits: []

  flush keeps the cache:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.flush_cache
          preamble: return True
          edits: []

  draft not updated:
    - patches:
        - target: sglang.srt.speculative.base_spec_worker.BaseSpecWorker.weight_update_runners
          preamble: return []
          edits: []

  update does not wait:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.wait_for_launched_forward
          preamble: return
          edits: []

  timeout ignored:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler._poll_timeout_aborts
          preamble: return []
          edits: []

  draft left on the device:
    - patches:
        - target: sglang.srt.speculative.base_spec_worker.BaseSpecWorker._build_hicache_draft_plan
          edits:
            - match: "if not draft_runners:"
              replacement: "if True:"

  load not waited for:
    - patches:
        - target: sglang.srt.managers.cache_controller.LayerDoneCounter.wait_until
          preamble: return
          edits: []
