# Widens the row by the decode reserve at every page size.
patches:
  - target: sglang.srt.mem_cache.allocation_sizing.get_req_to_token_extra_context_len
    edits:
      - match: |
          if server_args.speculative_algorithm is not None and server_args.page_size > 1:
        replacement: |
          if server_args.speculative_algorithm is not None:
