format: 1
bug: >-
  After a prefill chunk that is not the last, the draft gets the predicted token instead of the
  prompt's next one.
backend: fa3
oracle: draft
case:
  {mode: loop, requests: [{prefix: 2, limit: 1}], topk: 1, steps: 1, draft_tokens: 2, prefill_chunk:
   1, context_len: 32, pool: 64}
variants:
  - patches:
      - target: sglang.srt.speculative.eagle_utils._eagle_prefill_tail_tokens
        preamble: |
          return next_token_ids.to(batch.input_ids.dtype)
        edits: []
