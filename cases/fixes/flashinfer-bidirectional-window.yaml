# FlashInfer has no right edge for a window, so torch serves such a layer.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_extend
    edits:
      - match: |
          if self.forward_metadata.extend_no_prefix:
        prepend: |
          windowed = not causal and layer.sliding_window_size > -1 and self.forward_metadata.extend_no_prefix
          if windowed and max(forward_batch.extend_seq_lens_cpu) > layer.sliding_window_size + 1:
              owner = torch.repeat_interleave(forward_batch.extend_seq_lens)
              place, window = torch.arange(len(owner), device=q.device), layer.sliding_window_size
              queries = q.view(len(owner), layer.tp_k_head_num, -1, layer.head_dim).float()
              keys, values = (t.view(len(owner), -1, layer.head_dim).float() for t in (k, v))
              blocks = []
              for start in range(0, len(owner), 256):
                  rows, near = slice(start, start + 256), slice(max(0, start - window), start + 256 + window)
                  scores = torch.einsum("qhgd,khd->hgqk", queries[rows], keys[near]) * layer.scaling
                  if logits_soft_cap:
                      scores = logits_soft_cap * torch.tanh(scores / logits_soft_cap)
                  seen = ((place[rows, None] - place[near]).abs() <= window) & (owner[rows, None] == owner[near])
                  weights = scores.where(seen, -torch.inf).softmax(-1)
                  blocks.append(torch.einsum("hgqk,khd->qhgd", weights, values[near]))
              return torch.cat(blocks).flatten(1).to(q.dtype)
