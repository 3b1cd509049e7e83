# A planted fault: the scheduler takes a token off every request's limit.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.init_req_max_new_tokens
    preamble: |
      req.sampling_params.max_new_tokens -= 1
    edits: []
