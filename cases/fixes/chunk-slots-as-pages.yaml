# Turns the eager table of slots into pages before it is cut into chunks.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._maybe_init_local_attn_metadata
    edits:
      - match: |
          cu_seqlens_q_np = cu_seqlens_q.cpu().numpy()
        prepend: |
          page_table = page_table[:, :: self.page_size] // self.page_size
