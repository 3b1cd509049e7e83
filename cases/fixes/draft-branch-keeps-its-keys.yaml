# Copies the earlier steps' keys and values from each branch's new parent.
patches:
  - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.draft_forward
    edits:
      - match: |
          forward_batch.input_ids = input_ids
        prepend: |
          if i > 0 and self.topk > 1:
              parents = (tree_info[2] - self.topk - self.topk**2 * (i - 1)) // self.topk
              slots = out_cache_loc[:i].contiguous().view(i, -1, self.topk)
              theirs = slots.gather(2, parents.expand(i, -1, -1))
              self.draft_runner.token_to_kv_pool.move_kv_cache(slots.flatten(), theirs.flatten())
