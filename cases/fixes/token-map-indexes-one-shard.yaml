# Gathers the whole head, picks the map's rows, and gives each rank its share of those.
patches:
  - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.init_lm_head
    edits:
      - match: head.data = head.data[self.hot_token_id]
        replacement: |
          ranks = get_parallel()
          group = ranks.attn_tp_group if ranks.enable_dp_lm_head else ranks.tp_group
          if len(self.hot_token_id) % group.world_size:
              raise ValueError("The token map's length must be a multiple of the TP size.")
          own = self.hot_token_id.chunk(group.world_size)[group.rank_in_group]
          head.data = group.all_gather(head.data, dim=0)[own]
          self.draft_runner.model.logits_processor.vocab_size = len(self.hot_token_id)
