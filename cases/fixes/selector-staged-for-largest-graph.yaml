# Such a batch replays no graph, and so reads none of these buffers.
patches:
  - target: sglang.srt.speculative.dflash_worker_v2._SelectorDraftSampler.stage_sampling_params
    preamble: |
      if bs > len(self.greedy_mask):
          return
    edits: []
