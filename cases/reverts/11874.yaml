format: 1
bug: >-
  FlashAttention and TRT-LLM do not recognise DRAFT_EXTEND_V2, and plan nothing or a prefill for it.
backend: fa3
oracle: exception
case:
  {mode: draft_extend_v2, requests: [{prefix: 1}], topk: 1, steps: 2, draft_tokens: 3}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
        edits:
          - match: |
              include_draft_extend_v2=True
            replacement: |
              include_draft_extend_v2=False
      - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
        edits:
          - match: |
              or forward_batch.forward_mode.is_draft_extend_v2()
