format: 1
bug: >-
  On graph replay, a draft step's page table also receives the pages of later steps, and overflows
  its row.
backend: fa3
oracle: exception
case:
  {mode: draft_decode, requests: [{prefix: 1}], topk: 2, steps: 4, draft_tokens: 5, page_size: 2,
   execution: graph}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
        edits:
          - match: |
              cache_loc = cache_loc[:, :decode_length]
    guards:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
        edits:
          - match: |
              assert_buffer_fits(
                  cache_loc.shape[1],
                  metadata_expand.page_table.shape[1],
                  "draft expand page_table (width decode_length + 1)",
              )
