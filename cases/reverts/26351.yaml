format: 1
bug: NGRAM does not commit a hybrid's recurrent state after a verify.
backend: fa3
oracle: state
case:
  {mode: loop, requests: [{prefix: 1, limit: 3}], topk: 1, steps: 1, draft_tokens: 2, context_len: 10, pool: 32,
   algorithm: ngram, state: gdn}
variants:
  - patches:
      - target: sglang.srt.speculative.ngram_worker.NGRAMWorker.forward_batch_generation
        preamble: |
          commit_mamba_states_after_verify = lambda *args, **kwargs: None
        edits: []
