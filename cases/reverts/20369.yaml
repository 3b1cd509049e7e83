format: 1
bug: >-
  Speculative passes have no page table for the SWA pool, so page numbers go through the map of
  slots.
backend: fa3
oracle: visibility
case:
  {mode: target_verify, requests: [{prefix: 1}], window: 8, full_layers: true, swa_pool: true, topk:
   1, steps: 2, draft_tokens: 3, page_size: 2, execution: graph}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
        edits:
          - match: |
              if metadata.swa_page_table is not None:
                  page_table = metadata.swa_page_table
              else:
                  page_table = self.token_to_kv_pool.translate_loc_from_full_to_swa(
            replacement: |
              if metadata.swa_page_table is not None and forward_batch.spec_info is None:
                  page_table = metadata.swa_page_table
              else:
                  page_table = self.token_to_kv_pool.translate_loc_from_full_to_swa(
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
        edits:
          - match: |
              if metadata.swa_page_table is not None:
                  page_table = metadata.swa_page_table
              else:
                  page_table = (
            replacement: |
              if metadata.swa_page_table is not None and forward_batch.spec_info is None:
                  page_table = metadata.swa_page_table
              else:
                  page_table = (
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
        edits:
          - match: |
              page_table = metadata.swa_page_table
            append: |
              if forward_batch.spec_info is not None:
                  page_table = self.runner_ids.ids_in(IdSpaceKind.SLIDING_WINDOW, metadata.page_table).int()
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
        edits:
          - match: |
              page_table = metadata.swa_page_table
            append: |
              if forward_batch.spec_info is not None:
                  page_table = self.runner_ids.ids_in(IdSpaceKind.SLIDING_WINDOW, metadata.page_table).int()
