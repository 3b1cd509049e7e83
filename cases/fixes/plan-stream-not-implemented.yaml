# The plan stream waits for the draft, so a backend has nothing to compute again afterwards.
patches:
  - target: sglang.srt.layers.attention.base_attn_backend.AttentionBackend.update_verify_buffers_to_fill_after_draft
    edits:
      - match: raise NotImplementedError()
        replacement: return None
