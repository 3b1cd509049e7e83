# Counts the anchor's row, where the draft does not sample from it.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.__init__
    edits:
      - match: self.speculative_step_id = speculative_step_id
        append: |
          if not getattr(model_runner.model, "sample_from_anchor", True):
              self.speculative_num_draft_tokens += 1
