# A paused loop no longer reads the copies' acknowledgements, so the pause waits for them.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.pause_generation
    edits:
      - match: self._retract_batches([(self.running_batch, self.last_batch)])
        append: |
          while self.enable_hierarchical_cache and self.tree_cache.transfers_in_flight():
              self.tree_cache.check_hicache_events()
