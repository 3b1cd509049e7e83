format: 1
bug: When NGRAM's batch changes, the scheduler reads accepted tokens that the verify is still writing.
backend: fa3
oracle: race
case:
  {mode: loop, requests: [{prefix: 1, limit: 8}, {prefix: 1, arrives: 3, limit: 3}], topk: 1, steps: 1,
   draft_tokens: 2, context_len: 20, execution: graph, overlap: true, pool: 64, algorithm: ngram}
variants:
  - patches:
      - target: sglang.srt.managers.overlap_utils.FutureMap._resolve_spec_extras
        edits:
          - match: |
              draft_input.accept_tokens = self.accept_tokens_buf[indices].flatten()
              draft_input.accept_lens = self.accept_lens_buf[indices]
      - target: sglang.srt.speculative.ngram_info.NgramVerifyInput.filter_batch
        edits:
          - match: return
      - target: sglang.srt.speculative.ngram_info.NgramVerifyInput.merge_batch
        edits:
          - match: return
