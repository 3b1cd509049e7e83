# A config's window counts the query itself, and a layer's does not.
patches:
  - target: sglang.srt.models.exaone_moe.ExaoneMoEAttention.__init__
    edits:
      - match: config.sliding_window if self.sliding_window else None
        replacement: config.sliding_window - 1 if self.sliding_window else None
