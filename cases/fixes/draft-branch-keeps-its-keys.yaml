# Copies the earlier steps' keys and values from each branch's new parent. `move_kv_cache` copies in
# chunks and cannot permute in place, so they go through the slots that this step is about to write.
patches:
  - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.draft_forward
    edits:
      - match: |
          forward_batch.input_ids = input_ids
        prepend: |
          if i > 0 and self.topk > 1:
              parents = (tree_info[2] - self.topk - self.topk**2 * (i - 1)) // self.topk
              pool, spare = self.draft_runner.token_to_kv_pool, out_cache_loc[i].contiguous()
              for slots in out_cache_loc[:i].contiguous():
                  pool.move_kv_cache(spare, slots.view(-1, self.topk).gather(1, parents).flatten())
                  pool.move_kv_cache(slots, spare)
