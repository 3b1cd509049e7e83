format: 1
bug: >-
  The bonus token is picked with the tree's size as the stride, not the accepted path's width.
backend: fa3
oracle: draft
case:
  {mode: loop, requests: [{prefix: 1, limit: 8}, {prefix: 1, limit: 8}], topk: 2, steps: 1,
   draft_tokens: 3, context_len: 32, pool: 64}
variants:
  # A GPU picks the token in a fused kernel, and a CPU as before.
  - patches:
      - target: sglang.kernels.ops.speculative.eagle.prepare_verify_commit_outputs
        edits:
          - match: |
              accept_index.stride(0),
            replacement: |
              predict.numel() // bs,
      - &unfused
        target: sglang.srt.speculative.eagle_worker_common.run_eagle_verify
        edits:
          - match: |
              bonus_tokens,
              accept_index.shape[1],
            replacement: |
              bonus_tokens,
              num_draft_tokens,
  - patches: [*unfused]
