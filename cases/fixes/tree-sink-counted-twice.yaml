# Adds the sink in the second pass only. That one is never empty, and FA3 drops the sink of a row
# without keys.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - &not_in_the_first_pass
        match: |
          if sinks is not None:
        replacement: |
          if sinks is not None and not use_cascade_attn:
      - match: |
          suffix_metadata = self.forward_metadata_spec_decode_expand
        append: &in_the_second |
          if sinks is not None:
              kwargs["sinks"] = sinks
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - *not_in_the_first_pass
      - match: |
          o_expand, softmax_lse_expand, *rest_expand = (
              self._forward_suffix_attention(
        prepend: *in_the_second
