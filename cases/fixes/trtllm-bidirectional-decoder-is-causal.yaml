# Treats both kinds of bidirectional layer alike.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    edits:
      - match: |
          if layer.attn_type == AttentionType.ENCODER_ONLY
        replacement: |
          if layer.attn_type != AttentionType.DECODER
      - match: |
          causal=layer.attn_type != AttentionType.ENCODER_ONLY,
        replacement: |
          causal=layer.attn_type == AttentionType.DECODER,
