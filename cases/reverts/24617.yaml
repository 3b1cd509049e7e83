format: 1
bug: >-
  Tree verify on window layers indexes the SWA pool with the full pool's slots.
backend: fa3
oracle: visibility
case:
  {mode: target_verify, requests: [{prefix: 1, tree: [0]}], window: 8, full_layers: true, swa_pool:
   true, topk: 2, steps: 1, draft_tokens: 2}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._init_sliding_window_attn_spec_metadata
        edits:
          - match: |
              if self.use_sliding_window_kv_pool:
            replacement: |
              if False:
