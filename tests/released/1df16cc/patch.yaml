patches:
  - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.draft_forward
    preamble: |
      if self.topk > 2:
          raise ValueError("too wide")
    edits: []
