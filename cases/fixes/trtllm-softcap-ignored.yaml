# TRT-LLM's kernels have no cap. This decodes plain capped layers with FA3, on Hopper. In all
# other cases the server should refuse the model.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_decode
    edits:
      - match: |
          page_table = self._get_layer_page_table(layer, forward_batch)
        append: |
          if layer.logit_cap and attention_sink is None and q.dtype == kv_cache[0].dtype:
              from sglang.kernels.ops.attention.flash_attention import flash_attn_with_kvcache

              return flash_attn_with_kvcache(
                  q,
                  *(cache.transpose(1, 2) for cache in kv_cache),
                  page_table=page_table,
                  cache_seqlens=self.forward_metadata.cache_seqlens_int32,
                  cu_seqlens_q=self.forward_metadata.cu_seqlens_q,
                  max_seqlen_q=1,
                  softmax_scale=layer.scaling,
                  causal=True,
                  window_size=(layer.sliding_window_size, 0),
                  softcap=layer.logit_cap,
              ).flatten(1)
