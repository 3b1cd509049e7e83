format: 1
bug: >-
  A draft with full attention takes on the target's SWA mapping.
backend: trtllm_mha
oracle: visibility
case:
  {mode: draft_decode, requests: [{prefix: 1}], swa_target: true, topk: 1, steps: 2, draft_tokens:
   3, page_size: 16, execution: graph}
variants:
  - patches:
      - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._resolve_swa_kv_pool
        edits:
          - match: |
              if model_runner.is_draft_worker:
            replacement: |
              if False:
  - patches:
      - target: sglang.srt.layers.attention.base_attn_backend.resolve_window_kv_pool
        edits:
          - match: |
              model_runner.is_draft_worker
            replacement: |
              False
