# Rounds a short batch's length up to whole pages, not down.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.make_local_attention_virtual_batches
    edits:
      - match: |
          effective_chunk_size = min(attn_chunk_size, max_seq_len)
        replacement: |
          effective_chunk_size = min(attn_chunk_size, cdiv(max_seq_len, page_size) * page_size)
