format: 1
bug: >-
  Caching a prompt of whole pages frees one page too many of its window, since EAGLE's key is a
  token shorter than the prompt.
backend: fa3
oracle: ledger
case:
  {mode: loop, requests: [{prefix: 8, limit: 2}], window: 3, full_layers: true, swa_pool: true,
   topk: 1, steps: 1, draft_tokens: 2, page_size: 2, context_len: 18, pool: 28}
variants:
  - patches:
      - target: sglang.srt.mem_cache.unified_radix_cache.UnifiedRadixCache._checkpoint_into_tree
        edits:
          - match: frontier = len(radix_key) - 1
            append: frontier += self.tree_core.is_eagle
      # Since that fix, the kept window has come to be rounded up to whole pages, which hides it.
      - target: sglang.srt.mem_cache.kv.alloc.demand.retained_window_tokens
        edits:
          - match: retained = ceil_align(max(sliding_window_size, page_size), page_size)
            replacement: retained = max(sliding_window_size, page_size)
