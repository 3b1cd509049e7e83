format: 1
bug: >-
  Tree verify's second pass takes token slots for page numbers.
fixed_in: 0.5.6
backend: fa3
oracle: visibility
case:  # SGLang gives the second pass of smaller heads to a Triton kernel.
  {mode: target_verify, requests: [{prefix: 1, tree: [0]}], head_dim: 256, topk: 2, steps: 1, draft_tokens: 2,
   page_size: 2}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
        edits:
          - match: |
              k_cache=key_cache.view(-1, 1, layer.tp_k_head_num, layer.head_dim),
              v_cache=value_cache.view(
                  -1, 1, layer.tp_v_head_num, layer.head_dim
              ),
            replacement: |
              k_cache=key_cache,
              v_cache=value_cache,
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._forward_suffix_attention
        preamble: |
          key_cache, value_cache = (c.view(-1, self.page_size, *c.shape[2:]) for c in (key_cache, value_cache))
        edits: []
