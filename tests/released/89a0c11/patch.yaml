patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: -1, 1, layer.tp_v_head_num, layer.head_dim
        replacement: -1, 1, layer.tp_v_head_num, layer.v_head_dim
