# Makes a step's columns dense.
patches:
  - target: sglang.srt.mem_cache.kv.alloc.iteration_ids.IterationIds._cols
    edits:
      - match: |
          return ids[cols]
        replacement: |
          return ids[cols].contiguous()
      - match: |
          return ids.view(bs, -1)[:, cols].reshape(-1)
        replacement: |
          return ids.view(bs, -1)[:, cols].reshape(-1).contiguous()
