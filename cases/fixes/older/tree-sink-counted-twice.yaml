# Adds the sink in the second pass only. That one is never empty, and FA3 drops the sink of a row
# without keys.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          if sinks is not None:
              kwargs["sinks"] = sinks
        replacement: |
          if sinks is not None and not use_cascade_attn:
              kwargs["sinks"] = sinks
      - match: |
          o, softmax_lse, *rest = result
          o_expand, softmax_lse_expand, *rest_expand = flash_attn_with_kvcache(
        prepend: |
          kwargs["sinks"] = sinks
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          if sinks is not None:
              kwargs["sinks"] = sinks
        replacement: |
          if sinks is not None and not use_cascade_attn:
              kwargs["sinks"] = sinks
      - match: |
          o, softmax_lse, *rest = result
          o_expand, softmax_lse_expand, *rest_expand = (
        prepend: |
          kwargs["sinks"] = sinks
