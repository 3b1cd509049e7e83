# Refuses chunked layers in an SWA pool, and gives Llama 4 a single pool wherever it runs on triton.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.__init__
    edits:
      - match: self.use_sliding_window_kv_pool = bool(self.window_write_sub_pools)
        append: |
          if (
              self.use_sliding_window_kv_pool
              and model_runner.model_config.is_local_attention_model
          ):
              raise NotImplementedError(
                  "The triton backend cannot read chunked local attention layers from "
                  "an SWA pool. Use --disable-hybrid-swa-memory, or "
                  "--attention-backend fa3."
              )
  - target: sglang.srt.arg_groups.model_overrides.llama4._llama4_overrides
    edits:
      - match: 'if get_platform().is_sm100 and cfg.moe_runner_backend == "auto":'
        prepend: |
          default_backend = overrides.get("attention_backend", cfg.attention_backend)
          if "triton" in (
              cfg.prefill_attention_backend or default_backend,
              cfg.decode_attention_backend or default_backend,
          ):
              logger.warning("Disable hybrid SWA memory for Llama4 on the triton backend.")
              overrides["disable_hybrid_swa_memory"] = True
