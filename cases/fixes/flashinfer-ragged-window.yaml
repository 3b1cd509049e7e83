# Plans the ragged kernel with the window, and passes it without a prefix too.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.call_begin_forward
    edits:
      - match: |
          self.head_dim,
          q_data_type=self.q_data_type,
        append: |
          window_left=self.sliding_window_size or -1,
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_extend
    edits:
      - match: |
          causal=causal,
          sm_scale=layer.scaling,
          logits_soft_cap=logits_soft_cap,
        append: |
          window_left=layer.sliding_window_size,
