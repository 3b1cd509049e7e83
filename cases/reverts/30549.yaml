format: 1
bug: >-
  The graphs' shared logits buffer is sized for the starting tier of adaptive speculation, not
  for the widest.
backend: fa3
oracle: exception
case:
  {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 2, draft_tokens: 3, adaptive: true,
   execution: graph, context_len: 13, pool: 28}
variants:
  - patches:
      - target: sglang.srt.model_executor.model_runner.ModelRunner._decode_draft_token_counts
        preamble: |
          return [get_spec().speculative_num_draft_tokens]
        edits: []
