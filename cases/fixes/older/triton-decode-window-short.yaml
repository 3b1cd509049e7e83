# Counts the query's own key. Extend gathers one key more as well, and its kernel masks that one.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.__init__
    edits:
      - match: |
          self.sliding_window_size = model_runner.sliding_window_size
        append: |
          if self.sliding_window_size is not None and self.sliding_window_size > 0:
              self.sliding_window_size += 1
