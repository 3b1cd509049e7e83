# Reads every key of a widened draft extend from the cache, as FlashAttention does.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_extend
    edits:
      - match: |
          if self.dcp_size > 1:
        prepend: |
          widened = forward_batch.forward_mode.is_draft_extend_v2() and getattr(
              forward_batch.spec_info, "num_front_tokens", 0
          )
          if widened and self.dcp_size == 1 and (layer.sliding_window_size or -1) < 0:
              starts, width = self.forward_metadata.qo_indptr, self.forward_metadata.max_extend_len
              rows = len(starts) - 1
              lengths = forward_batch.seq_lens[:rows]
              slots = lengths.new_empty(rows * self.max_kv_len, dtype=torch.int64)
              ends = self._fill_kv_indptr_and_indices(
                  forward_batch.iteration_ids, rows, lengths, forward_batch.req_pool_indices[:rows],
                  slots, lengths.new_zeros(rows + 1, dtype=torch.int32),
              )
              first = (lengths - width).to(torch.int32)  # Negative for a short text.
              cache = self.kv_layers.read(layer.layer_id)
              scaled = layer.k_scale is not None and layer.v_scale is not None
              self.extend_attention_fwd_unified(
                  q.view(-1, layer.tp_q_head_num, layer.qk_head_dim),
                  o.view(-1, layer.tp_q_head_num, layer.v_head_dim),
                  cache.key(), cache.value(),
                  *((layer.k_scale_float, layer.v_scale_float) if scaled else (1.0, 1.0)),
                  starts, ends, slots, first, width,
                  sm_scale=layer.scaling, logit_cap=logits_soft_cap, sinks=sinks, lse=lse,
                  xai_temperature_len=layer.xai_temperature_len, page_size=self.page_size,
                  score_mod=score_mod, aux_tensors=aux_tensors,
              )
              keyless = first[:, None] + torch.arange(width, device=q.device) < 0
              o.view(len(o), -1)[: rows * width].masked_fill_(keyless.view(-1, 1), 0)
              return (o, lse) if return_lse else o
