format: 1
bug: >-
  A draft extend's queries are taken to be steps + 1 apart, not draft_tokens.
backend: triton
oracle: visibility
case:
  {mode: draft_extend_v2, requests: [{prefix: 1}], topk: 2, steps: 1, draft_tokens: 3, execution:
   graph}
variants:
  - patches:
      - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._draft_extend_num_tokens_per_req
        preamble: |
          return self.speculative_num_steps + 1
        edits: []
  - patches:
      - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._update_draft_extend_buffers
        edits:
          - match: |
              qo_indptr = self.qo_indptr[: bs + 1]
            prepend: |
              num_tokens_per_req = self.speculative_num_steps + 1
