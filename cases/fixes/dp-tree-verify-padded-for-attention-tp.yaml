# A padded batch takes the unfused path, whose row starts leave the padding out.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: and can_use_fused_suffix_attention_merge(
        prepend: and len(q) == len(suffix_page_table)
