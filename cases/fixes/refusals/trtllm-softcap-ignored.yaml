# Refuses a model with a logit cap, and gives it triton by default on SM100.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.__init__
    edits:
      - match: "# Capture workspace size before super().__init__() to preserve user's"
        replacement: |
          if any(
              isinstance(module, RadixAttention) and module.logit_cap
              for module in model_runner.model.modules()
          ):
              raise NotImplementedError(
                  "trtllm_mha does not apply the attention logit cap that this model "
                  "uses. Use --attention-backend triton, or fa3 on Hopper."
              )

          # Capture workspace size before super().__init__() to preserve user's
  - target: sglang.srt.arg_groups.model_override_base._sm100_mha_backend
    edits:
      - match: "# trtllm_mha requires equal K/V row widths; fa4 carries v_head_dim through."
        prepend: |
          # trtllm_mha has no logit cap. Grok has one even if its config states none.
          architectures = model_config.hf_config.architectures or []
          default_cap = 30.0 if any(arch.startswith("Grok1") for arch in architectures) else 0
          cap = getattr(model_config.hf_text_config, "attn_logit_softcapping", default_cap)
          if cap is not None and cap > 0:
              return "triton"
