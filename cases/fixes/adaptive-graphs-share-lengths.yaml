# Keeps the buffers whose values depend on the width to one runner.
patches:
  - target: sglang.srt.speculative.eagle_draft_extend_cuda_graph_runner.EAGLEDraftExtendCudaGraphRunner.__init__
    edits:
      - match: self.buffers.share_buffers(exclude={"select_index"})
        replacement: |
          by_width = {"select_index", "extend_seq_lens", "num_accept_tokens", "num_correct_drafts"}
          self.buffers.share_buffers(exclude=by_width)
