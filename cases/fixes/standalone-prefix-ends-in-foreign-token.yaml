# Keys the radix cache by pairs of tokens, as for EAGLE.
patches:
  - target: sglang.srt.mem_cache.kv_cache_builder.build_kv_cache
    edits:
      - match: is_eagle=spec_algorithm.is_eagle(),
        replacement: is_eagle=spec_algorithm.is_eagle() or spec_algorithm.is_standalone(),
