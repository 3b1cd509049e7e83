# Builds the chunk metadata for every extend mode.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
    edits:
      - match: |
          if forward_batch.forward_mode == ForwardMode.EXTEND:
        replacement: |
          if self.has_local_attention:
