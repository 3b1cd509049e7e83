format: 1
bug: >-
  With paged trees, a request's row is too short for each branch's own pages.
backend: fa3
oracle: ledger
case:
  {mode: loop, requests: [{prefix: 4, limit: 4}], topk: 2, steps: 1, draft_tokens: 2, page_size: 4,
   context_len: 13, pool: 64}
variants:
  - patches:
      - target: sglang.srt.mem_cache.allocation_sizing.get_req_to_token_extra_context_len
        edits:
          - match: |
              if server_args.speculative_algorithm is not None and server_args.page_size > 1:
            replacement: |
              if server_args.speculative_eagle_topk == 1 and server_args.page_size > 1:
    guards:
      - target: sglang.srt.speculative.eagle_utils.eagle_prepare_for_decode
        edits:
          - match: |
              assert max_alloc_len <= row_width, (
            replacement: |
              assert True, (
  - patches:
      - target: sglang.srt.mem_cache.allocation_sizing.get_req_to_token_row_width
        preamble: |
          if get_alloc_page_size() > 1 and (get_spec().speculative_eagle_topk or 1) > 1:
              return context_len + 4 + max_speculative_num_draft_tokens()
        edits: []
    guards:
      - target: sglang.srt.mem_cache.allocation.alloc_for_spec_decode
        edits:
          - match: |
              if max_nxt_kv_len > req_to_token_row_width:
            replacement: |
              if False:
