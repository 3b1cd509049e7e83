# FlashInfer builds no float16 FMHAv2 that sums in float32, so FA3 prefills such a model, on this
# backend's own table and lengths.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    edits:
      - match: |
          qkv, fmha_v2_block_tables = self._fmha_v2_paged_inputs(
        prepend: |
          if q.dtype == torch.float16 and get_platform().is_sm90 and not kv_pool_is_hnd:
              from sglang.kernels.ops.attention import flash_attention_v3 as fa3

              return fa3.flash_attn_with_kvcache(
                  q,
                  k_cache,
                  v_cache,
                  page_table=page_table,
                  cache_seqlens=self.forward_metadata.cache_seqlens_int32,
                  cu_seqlens_q=self.forward_metadata.cu_seqlens_q,
                  max_seqlen_q=self.forward_metadata.max_seq_len_q,
                  softmax_scale=bmm1_scale,
                  causal=layer.attn_type == AttentionType.DECODER,
                  window_size=(layer.sliding_window_size, 0 if layer.sliding_window_size >= 0 else -1),
                  sinks=None if attention_sink is None else attention_sink.bfloat16(),
              ).flatten(1) * bmm2_scale
