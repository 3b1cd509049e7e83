# Tells the kernel when a layer is bidirectional.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    edits:
      - match: |
          cum_seq_lens_kv=cu_seqlens_kv,
        append: |
          causal=layer.attn_type == AttentionType.DECODER,
