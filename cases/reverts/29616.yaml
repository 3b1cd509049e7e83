format: 1
bug: >-
  A frozen-KV draft carries the slots of the pass before, which do not fit its own batch.
backend: fa3
oracle: exception
case:
  {mode: loop, algorithm: frozen_kv_mtp, requests: [{prefix: 2, limit: 2}], topk: 1, steps: 1,
   draft_tokens: 2, context_len: 11, overlap: true, pool: 70}
variants:
  - patches:
      - target: sglang.srt.speculative.frozen_kv_mtp_worker_v2.FrozenKVMTPDraftWorker.draft
        edits:
          - match: forward_batch.out_cache_loc = None
