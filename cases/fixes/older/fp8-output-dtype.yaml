# Casts the kernel's bfloat16 back to the model's dtype.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    preamble: |
      model_dtype = q.dtype
    edits:
      - match: |
          return o.view(-1, layer.tp_q_head_num * layer.v_head_dim)
        prepend: |
          o = o.to(model_dtype)
      - match: |
          return output, lse
        replacement: |
          return output.to(model_dtype), lse
      - match: |
          return output
        replacement: |
          return output.to(model_dtype)
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    preamble: |
      model_dtype = q.dtype
    edits:
      - match: |
          return o.view(-1, layer.tp_q_head_num * layer.v_head_dim)
        prepend: |
          o = o.to(model_dtype)
