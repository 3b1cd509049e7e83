# Casts the kernel's bfloat16 back to the model's dtype, where the query was quantised.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    preamble: &own_output |
      model_dtype = q.dtype
      if model_dtype == torch.float16 and self.kv_cache_dtype.itemsize == 1:
          forward_batch._attn_output = None
    edits:
      - &cast
        match: |
          o = o.view(-1, layer.tp_q_head_num * layer.v_head_dim)
        append: |
          if q.dtype != model_dtype:
              o = o.to(model_dtype)
      - match: |
          if forward_batch.mha_return_lse:
        prepend: |
          if q.dtype != model_dtype and forward_batch.mha_return_lse:
              output = (output[0].to(model_dtype), *output[1:])
          elif q.dtype != model_dtype:
              output = output.to(model_dtype)
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    preamble: *own_output
    edits: [*cast]
