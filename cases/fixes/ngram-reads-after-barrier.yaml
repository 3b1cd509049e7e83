# With no event, the scheduler waits for the whole step.
patches:
  - target: sglang.srt.speculative.ngram_worker.NGRAMWorker.forward_batch_generation
    edits:
      - match: num_correct_drafts_per_req = accept_lens - 1
        append: |
          # The move reads req_to_token and the SWA mapping after the verify's own reads end.
          self.target_worker.model_runner.shared_read_done_event = None
