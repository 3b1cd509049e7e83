# Sizes the page tables by a request's row, which has room for speculation.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.__init__
    edits:
      - match: |
          self.max_context_len = model_runner.model_config.context_len
        replacement: |
          self.max_context_len = model_runner.req_to_token_pool.req_to_token.shape[1]
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.__init__
    edits:
      - match: |
          self.max_context_len = model_runner.model_config.context_len
        replacement: |
          self.max_context_len = model_runner.req_to_token_pool.req_to_token.shape[1]
  - target: sglang.srt.layers.attention.triton_backend.TritonMultiStepDraftBackend.__init__
    edits:
      - match: |
          self.max_context_len = self.attn_backends[0].max_context_len
        replacement: |
          self.max_context_len = model_runner.req_to_token_pool.req_to_token.shape[1]
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.__init__
    edits:
      - match: |
          self.max_context_len = model_runner.model_config.context_len
        replacement: |
          self.max_context_len = model_runner.req_to_token_pool.req_to_token.shape[1]
