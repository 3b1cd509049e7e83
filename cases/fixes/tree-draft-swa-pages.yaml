# Translates the second pass's pages on a window layer.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._forward_suffix_attention
    edits:
      - match: |
          fixed_length = ver == 4 and not kwargs
        prepend: |
          if self.use_sliding_window_kv_pool and layer.sliding_window_size > -1:
              metadata = FlashAttentionMetadata(**vars(metadata))
              slots = metadata.page_table * self.page_size
              slots = self.runner_ids.ids_in(IdSpaceKind.SLIDING_WINDOW, slots)
              metadata.page_table = (slots // self.page_size).to(torch.int32)
