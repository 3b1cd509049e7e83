# FlashInfer has no right edge for a window, so torch serves such a layer.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_extend
    edits:
      - match: |
          if self.forward_metadata.extend_no_prefix:
        prepend: |
          if not causal and layer.sliding_window_size > -1 and self.forward_metadata.extend_no_prefix:
              owner = torch.repeat_interleave(forward_batch.extend_seq_lens)
              place = torch.arange(len(owner), device=q.device)
              near = (place[:, None] - place).abs() <= layer.sliding_window_size
              heads = [t.view(len(owner), -1, layer.head_dim).transpose(0, 1) for t in (q, k, v)]
              o = torch.nn.functional.scaled_dot_product_attention(
                  *heads, near & (owner[:, None] == owner), scale=layer.scaling, enable_gqa=True
              )
              return o.transpose(0, 1).flatten(1)
