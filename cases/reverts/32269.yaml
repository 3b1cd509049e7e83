format: 1
bug: >-
  Verify and draft extend call XQA without the mask that it requires.
fixed_in: 0.5.22
backend: trtllm_mha
oracle: exception
case:
  {mode: target_verify, requests: [{prefix: 1}], topk: 1, steps: 1, draft_tokens: 2, page_size: 16}
variants:
  - patches:
      - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.__init__
        edits:
          - match: "if self.is_xqa_impl and self.speculative_num_draft_tokens:"
            replacement: "if False:"
