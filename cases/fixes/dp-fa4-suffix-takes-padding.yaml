# A padded batch keeps the layout with row starts, which leaves the padding out.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._forward_suffix_attention
    edits:
      - match: fixed_length = ver == 4 and not kwargs
        replacement: fixed_length = ver == 4 and not kwargs and len(q) == len(metadata.page_table)
