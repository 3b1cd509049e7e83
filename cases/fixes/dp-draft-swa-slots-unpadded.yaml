# Sends the rows of padding to slot 0, as in the full pool.
patches:
  - target: sglang.srt.mem_cache.memory_pool.KVWriteLoc.__post_init__
    edits:
      - match: "name: ids if ids.shape[0] == n else ids[:n]"
        replacement: "name: ids[:n] if len(ids) >= n else torch.nn.functional.pad(ids, (0, n - len(ids)))"
