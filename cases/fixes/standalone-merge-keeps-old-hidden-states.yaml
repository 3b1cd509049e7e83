# A standalone draft reads no hidden states, so a merged batch drops those that only one side has.
patches:
  - target: sglang.srt.speculative.eagle_info.EagleDraftInput.merge_batch
    edits:
      - match: "if self.hidden_states is not None and spec_info.hidden_states is not None:"
        prepend: |
          if spec_info.hidden_states is None:
              self.hidden_states = None
