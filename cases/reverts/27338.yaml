format: 1
bug: >-
  The graph's buffer for draft KV indices lacks the factor topk.
backend: flashinfer
oracle: bounds
case:
  {mode: draft_decode, requests: [{prefix: 60}], topk: 2, steps: 2, draft_tokens: 3, context_len:
   64, execution: graph}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferMultiStepDraftBackend.init_cuda_graph_state
        edits:
          - match: |
              max_bs, self.topk, self.max_context_len
            replacement: |
              max_bs, 1, self.max_context_len
    guards:
      - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferMultiStepDraftBackend.common_template
        edits:
          - match: |
              assert_buffer_fits(
                  required_kv_indices_len,
            replacement: |
              (lambda *sizes, **context: None)(
                  required_kv_indices_len,
  - patches:
      - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferMultiStepDraftBackend.init_cuda_graph_state
        edits:
          - match: |
              max_bs, self.topk, self.max_kv_len
            replacement: |
              max_bs, 1, self.max_kv_len
    guards:
      - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferMultiStepDraftBackend.common_template
        edits:
          - match: |
              assert_buffer_fits(
                  required_kv_indices_len,
            replacement: |
              (lambda *sizes, **context: None)(
                  required_kv_indices_len,
