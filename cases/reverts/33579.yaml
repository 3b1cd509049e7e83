format: 1
bug: >-
  At page size 1, a request's row is too short for the slots that a decode reserves near the context
  limit.
fixed_in: 1.0.1
backend: fa3
oracle: bounds
case:
  {mode: draft_decode, requests: [{prefix: 1}], topk: 4, steps: 3, draft_tokens: 4, context_len: 4}
variants:
  - patches:
      - target: sglang.srt.mem_cache.allocation_sizing.get_req_to_token_row_width
        preamble: |
          if get_alloc_page_size() == 1 and get_spec().speculative_algorithm != "UNO":
              return context_len + 4 + (max_speculative_num_draft_tokens() or 0)
        edits: []
    guards:
      - target: sglang.srt.mem_cache.allocation.alloc_for_spec_decode
        edits:
          - match: "if max_nxt_kv_len > req_to_token_row_width:"
            replacement: "if False:"
