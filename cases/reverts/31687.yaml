format: 1
bug: The scheduler waits for a forward's reads only after it has processed the last result.
backend: fa3
oracle: race
case:
  {mode: loop, requests: [{prefix: 2, limit: 3}], topk: 1, steps: 1, draft_tokens: 2, context_len: 14,
   overlap: true, pool: 32}
variants:
  - patches:
      - target: sglang.srt.managers.scheduler.Scheduler.event_loop_overlap
        edits:
          - match: self._apply_war_barrier()
          - match: self.ingest_requests()
            append: self._apply_war_barrier()
