format: 1
bug: The scheduler rewrites req_to_token without waiting for the forward that still reads it.
backend: fa3
oracle: race
case:
  {mode: loop, requests: [{prefix: 2, limit: 3}], topk: 1, steps: 1, draft_tokens: 2, context_len: 14,
   overlap: true, pool: 32}
variants:
  - patches:
      - target: sglang.srt.managers.scheduler.Scheduler._apply_war_barrier
        preamble: return
        edits: []
