# Translates each step's own slots when it runs. Trees also need their page tables translated,
# which this leaves open.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
    edits:
      - match: |
          if self.use_sliding_window_kv_pool and out_cache_loc is not None:
        replacement: |
          drafting = forward_mode.is_decode() and spec_info is not None
          if self.use_sliding_window_kv_pool and out_cache_loc is not None and not drafting:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          assert v is not None
        append: |
          if self.use_sliding_window_kv_pool and forward_batch.spec_info is not None:
              translate = self.token_to_kv_pool.translate_loc_from_full_to_swa
              self.forward_metadata.swa_out_cache_loc = translate(forward_batch.out_cache_loc)
