# Keeps one key more than the target's own window needs.
patches:
  - target: sglang.srt.mem_cache.kv_cache_builder.build_kv_cache
    edits:
      - match: sliding_window_size = tp_worker.sliding_window_size
        append: sliding_window_size += spec_algorithm.is_frozen_kv_mtp()
