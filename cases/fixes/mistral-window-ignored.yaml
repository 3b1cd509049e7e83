# Gives a Mistral's layers and its runner the window. For a pull request, this is its own class's.
patches:
  - target: sglang.srt.models.llama.LlamaForCausalLM.__init__
    edits:
      - match: self.logits_processor = LogitsProcessor(config)
        append: |
          if type(self).__name__ == "MistralForCausalLM" and config.sliding_window:
              window = config.sliding_window - 1
              self.get_attention_sliding_window_size = lambda: window
              for layer in self.model.layers:
                  layer.self_attn.attn.sliding_window_size = window
