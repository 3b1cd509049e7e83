# Rounds the page entries per thread up. The loader already masks rows past the tile.
patches:
  - target: sglang.kernels.ops.attention.flash_attn.cute.paged_kv.PagedKVManager.create
    edits:
      - match: |
          page_entry_per_thread = n_block_size // num_threads
        replacement: |
          page_entry_per_thread = -(-n_block_size // num_threads)
