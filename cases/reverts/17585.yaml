format: 1
bug: >-
  NGRAM's verify ignores the request's grammar.
backend: fa3
oracle: tokens
case:
  {mode: loop, algorithm: ngram, requests: [{prefix: 2, limit: 3, asks: [grammar]}], topk: 1,
   steps: 1, draft_tokens: 2, context_len: 9, pool: 28}
variants:
  - patches:
      - target: sglang.srt.speculative.ngram_worker.NGRAMWorker.forward_batch_generation
        edits:
          - match: host_tree=host_tree,
            replacement: host_tree=None,
