# TRT-LLM's kernels have no cap, so FlashAttention runs a capped layer, on this backend's own table,
# lengths and scales. It reads an FP8 cache through a 16-bit copy.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    edits: &capped
      - match: |
          page_table = self._get_layer_page_table(layer, forward_batch)
        append: |
          if layer.logit_cap:
              from sglang.kernels.ops.attention.flash_attention import flash_attn_with_kvcache
              from sglang.srt.utils import is_sm90_supported

              metadata, mode = self.forward_metadata, forward_batch.forward_mode
              query_starts, width = metadata.cu_seqlens_q, metadata.max_seq_len_q
              if mode.is_decode() or mode.is_target_verify() or mode.is_draft_extend_v2():
                  query_starts = torch.arange(0, len(q) + 1, width, dtype=torch.int32, device=q.device)
              shape = (-1, self.page_size, layer.tp_k_head_num, layer.head_dim)
              caches = self.token_to_kv_pool.get_kv_buffer(layer.layer_id)
              causal, window = layer.attn_type != AttentionType.ENCODER_ONLY, layer.sliding_window_size
              o = flash_attn_with_kvcache(
                  q.to(self.q_data_type).contiguous(),
                  *(cache.view(shape).to(self.q_data_type) for cache in caches),
                  page_table=page_table,
                  cache_seqlens=metadata.cache_seqlens_int32,
                  cu_seqlens_q=query_starts,
                  max_seqlen_q=width,
                  softmax_scale=bmm1_scale,
                  causal=causal,
                  window_size=(window, 0 if causal and window >= 0 else window),
                  softcap=layer.logit_cap,
                  sinks=None if attention_sink is None else attention_sink.bfloat16(),
                  ver=3 if is_sm90_supported() and layer.head_dim <= 256 else 4,
              )
              return o.flatten(1) * bmm2_scale
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_decode
    edits: *capped
