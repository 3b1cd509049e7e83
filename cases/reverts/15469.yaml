format: 1
bug: >-
  A draft branch's page table lacks the page that it crosses into from a partly filled one.
backend: fa3
oracle: visibility
case:
  {mode: draft_decode, requests: [{prefix: 1}], topk: 2, steps: 3, draft_tokens: 4, page_size: 2}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.draft_decode_set_expand_metadata
        edits:
          - match: |
              page_table[:num_seqs, :].scatter_(1, positions, cache_loc)
            append: |
              page_table[:, -(-decode_length // page_size) :] = 0
