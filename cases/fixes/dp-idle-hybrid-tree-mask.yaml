# Gives the padded rows a mask. Each has a prefix of at most one token.
patches:
  - target: sglang.srt.model_executor.forward_batch_info.ForwardBatch.prepare_mlp_sync_batch
    edits:
      - match: self.forward_mode = ForwardMode.TARGET_VERIFY
        append: |
          if (mask := getattr(self.spec_info, "custom_mask", None)) is not None:
              self.spec_info.custom_mask = mask.new_ones(num_tokens * (self.spec_info.num_tokens_per_req + 1))
