format: 1
bug: >-
  Each draft step runs one position too far ahead.
backend: fa3
oracle: draft
case:
  {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3, context_len:
   32, pool: 64}
variants:
  - patches:
      - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.draft_forward
        edits:
          - match: |
              forward_batch.out_cache_loc = out_cache_loc[i]
            append: |
              if i == 0:
                  forward_batch.positions.add_(1)
