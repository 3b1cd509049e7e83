# An idle batch has no branches to lay out.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
    edits:
      - match: and forward_batch.forward_mode.is_decode_or_idle()
        replacement: and forward_batch.forward_mode.is_decode()
