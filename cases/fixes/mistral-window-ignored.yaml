# Gives a Mistral's layers and its runner the window. The config counts the query, and SGLang does not.
patches:
  - target: sglang.srt.models.llama.LlamaAttention.__init__
    edits:
      - match: self.attn = RadixAttention(
        prepend: |
          window = config.sliding_window if config.model_type == "mistral" else None
      - match: layer_id=layer_id,
        append: sliding_window_size=window - 1 if window else -1,
  - target: sglang.srt.model_executor.model_runner_components.load_model_utils.resolve_sliding_window_size
    edits:
      - match: "elif model_config.attention_chunk_size is not None:"
        prepend: |
          elif model_config.hf_text_config.model_type == "mistral":
              window = model_config.hf_text_config.sliding_window
              sliding_window_size = window - 1 if window else None
