# Gives the kernel a full row of queries for each request, and packs its output again.
patches:
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend.forward_extend
    edits:
      - match: bs = forward_batch.batch_size
        append: |
          layout, tokens = forward_batch.ragged_verify_layout, len(q)
          if layout is not None:
              columns = torch.arange(self.num_draft_tokens, device=q.device)
              # DP attention may have padded the batch with requests that the layout lacks.
              rows = torch.arange(bs, device=q.device).clamp(max=len(layout.qo_indptr_device) - 1)
              starts = layout.qo_indptr_device[rows].long()
              q = q[(starts[:, None] + columns).flatten().clamp(max=tokens - 1)]
      - match: return o.view(-1, layer.tp_q_head_num * layer.v_head_dim)
        prepend: |
          if layout is not None:
              token = torch.arange(tokens, device=q.device)
              row = torch.searchsorted(starts, token, right=True) - 1
              o = o[row, (token - starts[row]).clamp(max=self.num_draft_tokens - 1)]
