# Gives the second pass one-token pages, as the path without MLA does.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          flash_attn_with_kvcache(
              q=q_rope,
              k_cache=k_rope_cache,
              v_cache=c_kv_cache,
        replacement: |
          flash_attn_with_kvcache(
              q=q_rope,
              k_cache=k_rope.unsqueeze(1),
              v_cache=c_kv.unsqueeze(1),
