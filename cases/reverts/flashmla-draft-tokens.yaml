format: 1
bug: >-
  FlashMLA's draft steps attend to the prefix alone, not to the tokens drafted so far.
fixed_in: 1.0.1
backend: flashmla
oracle: visibility
case:
  {mode: draft_decode, requests: [{prefix: 1}], q_heads: 16, head_dim: 576, v_head_dim: 512,
   mla: true, topk: 1, steps: 2, draft_tokens: 3, page_size: 64}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashmla_backend.FlashMLAMultiStepDraftBackend.__init__
        edits:
          - match: speculative_step_id=i,
