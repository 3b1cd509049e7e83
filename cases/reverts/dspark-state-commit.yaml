format: 1
bug: >-
  DSPARK does not commit a hybrid's recurrent state after a verify.
fixed_in: 0.5.17
backend: fa3
oracle: state
case:
  {mode: loop, requests: [{prefix: 1, limit: 4}], topk: 1, steps: 1, draft_tokens: 2,
   context_len: 16, pool: 64, algorithm: dspark, state: gdn}
variants:
  - patches:
      - target: sglang.srt.speculative.dspark_components.dspark_worker_v2.DSparkWorkerV2._commit_target_mamba_states_after_verify
        preamble: return
        edits: []
