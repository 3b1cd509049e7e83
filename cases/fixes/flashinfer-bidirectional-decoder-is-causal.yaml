# Treats both kinds of bidirectional layer alike.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_extend
    edits:
      - match: |
          and layer.attn_type != AttentionType.ENCODER_ONLY
        replacement: |
          and layer.attn_type == AttentionType.DECODER
      - match: |
          or layer.attn_type == AttentionType.ENCODER_ONLY
        replacement: |
          or layer.attn_type != AttentionType.DECODER
