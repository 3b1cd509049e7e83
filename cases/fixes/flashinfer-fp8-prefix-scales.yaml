# Passes the scales to the pass over the cached prefix.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_extend
    edits:
      - match: |
          causal=False,
          sm_scale=layer.scaling,
        append: |
          k_scale=layer.k_scale_float,
          v_scale=layer.v_scale_float,
