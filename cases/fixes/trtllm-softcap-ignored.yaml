# TRT-LLM's decode kernels have no cap, so another kernel runs a capped layer, on this backend's own
# table, lengths and scales: FA3 where it can, else torch. The real remedy is to refuse the model.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    edits: &capped
      - match: |
          page_table = self._get_layer_page_table(layer, forward_batch)
        append: |
          if layer.logit_cap:
              from sglang.kernels.ops.attention import flash_attention_v3 as fa3

              metadata, mode = self.forward_metadata, forward_batch.forward_mode
              lengths, width = metadata.cache_seqlens_int32, metadata.max_seq_len_q
              fixed_width = mode.is_decode() or mode.is_target_verify() or mode.is_draft_extend_v2()
              shape = (-1, self.page_size, layer.tp_k_head_num, layer.head_dim)
              caches = [cache.view(shape) for cache in self.token_to_kv_pool.get_kv_buffer(layer.layer_id)]
              causal, window = layer.attn_type == AttentionType.DECODER, layer.sliding_window_size
              if fa3._is_fa3_supported() and layer.head_dim <= 256:
                  evenly = torch.arange(0, len(q) + 1, width, dtype=torch.int32, device=q.device)
                  o = fa3.flash_attn_with_kvcache(
                      q.to(self.q_data_type).contiguous(),
                      *(cache.to(self.q_data_type) for cache in caches),
                      page_table=page_table,
                      cache_seqlens=lengths,
                      cu_seqlens_q=evenly if fixed_width else metadata.cu_seqlens_q,
                      max_seqlen_q=width,
                      softmax_scale=bmm1_scale,
                      causal=causal,
                      window_size=(window, 0 if causal and window >= 0 else window),
                      softcap=layer.logit_cap,
                      sinks=None if attention_sink is None else attention_sink.bfloat16(),
                  )
                  return o.flatten(1) * bmm2_scale
              starts = range(0, len(q) + 1, width) if fixed_width else metadata.cu_seqlens_q.tolist()
              grouped, blocks = q.float().unflatten(1, (layer.tp_k_head_num, -1)), []
              for row, (start, stop) in enumerate(zip(starts, starts[1:])):
                  pages = page_table[row] if fixed_width else page_table[row, : -(-lengths[row] // self.page_size)]
                  pages = pages.clamp(0, len(caches[0]) - 1)
                  keys, values = (cache[pages].flatten(0, 1).float() for cache in caches)
                  place = torch.arange(len(keys), device=q.device)
                  for tokens in torch.arange(start, stop, device=q.device).split(256):
                      behind = (lengths[row] - stop + tokens)[:, None] - place
                      seen = behind >= 0 if causal else (place < lengths[row]).expand_as(behind)
                      if window >= 0:
                          seen = seen & (behind.abs() <= window)
                      scores = torch.einsum("qhgd,khd->hgqk", grouped[tokens], keys) * bmm1_scale
                      scores = (layer.logit_cap * torch.tanh(scores / layer.logit_cap)).where(seen, -torch.inf)
                      total = scores.logsumexp(-1, keepdim=True)
                      if attention_sink is not None:
                          total = total.logaddexp(attention_sink.view(layer.tp_k_head_num, -1, 1, 1))
                      blocks.append(torch.einsum("hgqk,khd->qhgd", (scores - total).exp(), values))
              return (torch.cat(blocks).flatten(1) * bmm2_scale).to(self.q_data_type)
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_decode
    edits: *capped
