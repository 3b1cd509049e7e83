# Gives the second pass one-token pages, as the path without MLA does.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          k_cache=k_rope_cache,
          v_cache=c_kv_cache,
          qv=q_nope,
          page_table=self.forward_metadata_spec_decode_expand.page_table,
        replacement: |
          k_cache=k_rope.unsqueeze(1),
          v_cache=c_kv.unsqueeze(1),
          qv=q_nope,
          page_table=self.forward_metadata_spec_decode_expand.page_table,
