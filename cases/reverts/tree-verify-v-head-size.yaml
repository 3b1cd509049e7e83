format: 1
bug: >-
  Tree verify's second pass views the V cache with K's head size.
fixed_in: 0.5.20
backend: fa4
oracle: exception
case:
  {mode: target_verify, requests: [{prefix: 1, tree: [0]}], head_dim: 192, v_head_dim: 128, topk: 2,
   steps: 1, draft_tokens: 2}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
        edits:
          - match: |
              value_cache.view(-1, layer.tp_v_head_num, layer.v_head_dim),
              1,
            replacement: |
              value_cache.view(-1, layer.tp_v_head_num, layer.head_dim),
              1,
