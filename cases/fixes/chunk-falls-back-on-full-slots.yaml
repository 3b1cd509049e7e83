# With no chunk metadata, takes the table of the pool that the layer lives in. chunk-in-trees does
# the same for a tree.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits: &own_pool
      - match: |
          metadata = self.forward_metadata
        append: |
          if layer.use_irope and self.has_local_attention and metadata.swa_page_table is not None:
              from dataclasses import replace

              metadata = replace(metadata, page_table=metadata.swa_page_table)
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits: *own_pool
