# Plans the ragged kernel with the window, and passes it without a prefix too. Hopper's kernel
# then takes -1 for a window, so a full layer gets one that is wider than any request. Splits
# would be sized for the planned window, so there are none.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.call_begin_forward
    edits:
      - match: |
          self.head_dim,
          q_data_type=self.q_data_type,
        append: |
          window_left=self.sliding_window_size or -1,
          disable_split_kv=bool(self.sliding_window_size),
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_extend
    edits:
      - match: |
          causal=causal,
          sm_scale=layer.scaling,
          logits_soft_cap=logits_soft_cap,
        append: |
          window_left=ragged_window,
      - match: |
          logits_soft_cap = layer.logit_cap
        append: |
          ragged_window = layer.sliding_window_size if layer.sliding_window_size >= 0 else 1 << 30
      - match: |
          causal=causal,
          sm_scale=layer.scaling,
          window_left=swa_window_left,
        replacement: |
          causal=causal,
          sm_scale=layer.scaling,
          window_left=ragged_window,
