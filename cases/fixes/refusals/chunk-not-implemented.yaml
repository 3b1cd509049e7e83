# Both backends refuse chunked attention unless every request fits in one chunk. On NVIDIA GPUs
# Llama 4 gets FlashAttention by default, which implements chunks: fa3 up to SM90, and fa4 after it.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.__init__
    edits:
      - match: config = model_runner.model_config
        append: |
          if (
              config.is_local_attention_model
              and config.context_len > model_runner.attention_chunk_size
          ):
              raise NotImplementedError(
                  "trtllm_mha does not implement chunked local attention. Use "
                  "--attention-backend fa3 or fa4, or a --context-length of at most "
                  f"{model_runner.attention_chunk_size}."
              )
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.__init__
    edits:
      - match: "# Parse args"
        replacement: |
          if (
              model_runner.model_config.is_local_attention_model
              and model_runner.model_config.context_len
              > model_runner.attention_chunk_size
          ):
              raise NotImplementedError(
                  "The triton backend does not implement chunked local attention. Use "
                  "--attention-backend fa3 or fa4, or a --context-length of at most "
                  f"{model_runner.attention_chunk_size}."
              )

          # Parse args
  - target: sglang.srt.arg_groups.model_overrides.llama4._llama4_overrides
    edits:
      - match: backend, platform = "trtllm_mha", "sm100"
        replacement: backend, platform = "fa4", "sm100"
      - match: "elif get_platform().is_hip:"
        prepend: |
          elif get_platform().is_cuda and get_platform().device_sm >= 80:
              # The triton backend does not implement chunked local attention.
              sm = get_platform().device_sm
              backend, platform = "fa3" if sm < 100 else "fa4", f"sm{sm}"
  - target: sglang.srt.arg_groups.model_hook.handle_model_specific_adjustments
    edits:
      - match: |
          "aiter",
          "triton",
          "ascend",
          "trtllm_mha",
          "intel_xpu",
          }, (
        prepend: '"fa4",'
      - match: f"fa3, aiter, triton, ascend, trtllm_mha or intel_xpu is required for Llama4 model but got {attention_backend}"
        replacement: f"fa3, fa4, aiter, triton, ascend, trtllm_mha or intel_xpu is required for Llama4 model but got {attention_backend}"
