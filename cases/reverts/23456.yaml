format: 1
bug: >-
  A verify that was still in flight is booked to a request that has since finished or been
  retracted.
backend: fa3
oracle: ledger
case:
  {mode: loop, requests: [{prefix: 1, limit: 2}, {prefix: 1, limit: 8}], topk: 1, steps: 1,
   draft_tokens: 2, overlap: true, context_len: 32, pool: 64}
variants:
  - patches:
      - target: sglang.srt.managers.scheduler_components.batch_result_processor.SchedulerBatchResultProcessor._resolve_spec_v2_tokens
        edits:
          - match: |
              if req.is_retracted or req.finished():
            replacement: |
              if False:
  - patches:
      - target: sglang.srt.managers.scheduler_components.batch_result_processor.SchedulerBatchResultProcessor._settle_spec_v2_verify
        edits:
          - match: |
              if not still_in_batch_rows[i]:
            replacement: |
              if False:
