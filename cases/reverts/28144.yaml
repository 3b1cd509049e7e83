format: 1
bug: >-
  An FP8 cache's V scale is never applied.
backend: trtllm_mha
oracle: visibility
case:
  {mode: decode, requests: [{prefix: 1}], kv_dtype: fp8_e4m3, page_size: 16}
variants:
  - patches:
      - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._get_bmm_scales
        edits:
          - match: |
              return q_scale * k_scale * layer.scaling, v_scale
            replacement: |
              return q_scale * k_scale * layer.scaling, 1.0
