# Leaves the rows in the graph's memory only under overlap, whose relay copies them out in time.
patches:
  - target: sglang.srt.speculative.eagle_draft_extend_cuda_graph_runner.EAGLEDraftExtendCudaGraphRunner.__init__
    edits:
      - match: self.keep_hidden_in_place = spec_relay_bypass_enabled()
        append: |
          from sglang.srt.runtime_context import get_schedule

          self.keep_hidden_in_place &= not get_schedule().disable_overlap_schedule
