# Sizes the buffer by a request's row, which has room for speculation.
patches:
  - target: sglang.srt.layers.attention.flashinfer_mla_backend.FlashInferMLAAttnBackend.__init__
    edits:
      - match: |
          self.max_context_len = model_runner.model_config.context_len
        replacement: |
          self.max_context_len = model_runner.req_to_token_pool.req_to_token.shape[1]
