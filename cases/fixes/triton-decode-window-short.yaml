# Counts the query's own key. Extend gathers one key more as well, and its kernel masks that one.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.__init__
    edits:
      - match: |
          self.window_lengths = self._window_lengths(model_runner)
        append: |
          self.window_lengths = {name: keys + 1 for name, keys in self.window_lengths.items()}
  - target: sglang.srt.layers.attention.triton_backend.TritonMultiStepDraftBackend.__init__
    edits:
      - match: |
          self.cuda_graph_window_kv_indices = None
        append: |
          if self.window_rail:
              self.sliding_window_size += 1
