format: 1
bug: >-
  Page tables are sized by context_len, though speculation reaches past it.
fixed_in: 1.0.1
backend: fa4
oracle: bounds
case:
  {mode: draft_extend_v2, requests: [{prefix: 2}], topk: 1, steps: 2, draft_tokens: 3,
   context_len: 4}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.__init__
        edits:
          - match: self.max_kv_len = self.req_to_token_pool.row_width
            replacement: self.max_kv_len = model_runner.model_config.context_len
