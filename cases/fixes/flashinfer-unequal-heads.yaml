# Takes Triton instead, as SGLang does for such a model when no backend is named.
patches:
  - target: sglang.srt.layers.attention.attention_registry.create_flashinfer_backend
    preamble: |
      config = runner.model_config
      if not runner.use_mla_backend and config.v_head_dim != config.head_dim:
          return create_triton_backend(runner)
    edits: []
