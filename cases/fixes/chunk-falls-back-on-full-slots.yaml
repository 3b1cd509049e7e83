# With no chunk metadata, takes the table of the pool that the layer lives in. A tree's second
# pass needs the same, which this leaves open.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          use_cascade_attn = (
        prepend: |
          if self.use_sliding_window_kv_pool and layer.use_irope and not use_local_attn:
              metadata = FlashAttentionMetadata(**vars(metadata) | {"page_table": metadata.swa_page_table})
