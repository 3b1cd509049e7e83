# With no event, the scheduler waits for the whole step.
patches:
  - target: sglang.srt.speculative.uno_worker_v2.UnoWorkerV2._forward_decode_tree
    edits:
      - match: packed = pack_uno_tree_result(
        prepend: |
          # The accepted path is moved by the SWA mapping after the verify's own reads end.
          self.target_worker.model_runner.shared_read_done_event = None
