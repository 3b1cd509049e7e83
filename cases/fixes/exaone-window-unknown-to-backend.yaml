# Tells the runner of the window. For a pull request, this is a method of the class.
patches:
  - target: sglang.srt.models.exaone_moe.ExaoneMoEForCausalLM.__init__
    edits:
      - match: self.config = config
        append: |
          if config.sliding_window:
              self.get_attention_sliding_window_size = lambda: config.sliding_window - 1
