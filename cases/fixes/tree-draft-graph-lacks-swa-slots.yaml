# Binds the slots' buffer for a tree, as for a chain.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._bind_metadata_buffers
    edits:
      - match: |
          self.draft_decode_metadata_topk_normal[bs] = metadata
        prepend: |
          if self.use_sliding_window_kv_pool:
              metadata.swa_out_cache_loc = self.cuda_graph_swa_out_cache_loc[:num_tokens]
