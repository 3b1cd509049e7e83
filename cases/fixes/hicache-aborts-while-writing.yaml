# Waits for the copies to the host before it gives up on the last request.
patches:
  - target: sglang.srt.managers.schedule_batch.retract_decode
    edits:
      - match: 'if len(sorted_indices) <= 1 and not batch.check_decode_mem('
        prepend: |
          if len(sorted_indices) <= 1 and getattr(batch.tree_cache, "cache_controller", None):
              batch.tree_cache.writing_check(write_back=True)
