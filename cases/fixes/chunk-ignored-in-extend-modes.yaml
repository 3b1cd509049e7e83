# Builds the chunk metadata for every extend mode.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
    edits:
      - match: |
          if forward_batch.forward_mode == ForwardMode.EXTEND:
              self._maybe_init_local_attn_metadata(forward_batch, metadata, device)
        replacement: |
          self._maybe_init_local_attn_metadata(forward_batch, metadata, device)
