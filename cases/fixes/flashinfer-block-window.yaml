# FlashInfer has no right edge for a window, so torch serves a block that is wider than one.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_extend
    edits:
      - match: o = prefill_wrapper_paged.forward(
        prepend: |
          block = forward_batch.forward_mode.is_target_verify() and not causal
          if block and 0 <= layer.sliding_window_size < forward_batch.spec_info.draft_token_num - 1:
              width, window = forward_batch.spec_info.draft_token_num, layer.sliding_window_size
              offsets = torch.arange(-window, width, device=q.device)
              places = forward_batch.seq_lens[:, None] + offsets
              slots = self.req_to_token_pool.req_to_token[forward_batch.req_pool_indices[:, None], places.clamp(min=0)]
              keys, values = (t.view(-1, layer.tp_k_head_num, layer.head_dim)[slots.long()].float() for t in kv_cache)
              queries = q.view(len(slots), width, layer.tp_k_head_num, -1, layer.head_dim).float()
              scores = torch.einsum("bqhgd,bkhd->bhgqk", queries, keys) * layer.scaling * (layer.k_scale_float or 1)
              seen = ((offsets[window:, None] - offsets).abs() <= window) & (places >= 0)[:, None]
              weights = scores.where(seen[:, None, None], -torch.inf).softmax(-1)
              o = torch.einsum("bhgqk,bkhd->bqhgd", weights, values) * (layer.v_scale_float or 1)
              return o.reshape(len(q), -1).to(q.dtype)
