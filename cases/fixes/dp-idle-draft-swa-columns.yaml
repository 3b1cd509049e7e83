# An idle batch has no rows to take columns of.
patches:
  - target: sglang.srt.mem_cache.kv.alloc.iteration_ids.IterationIds._cols
    edits:
      - match: "if bs == 1:"
        replacement: "if bs <= 1:"
