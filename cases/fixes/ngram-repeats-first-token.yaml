# Leaves out the tokens of a result that the scheduler has processed already.
patches:
  - target: sglang.srt.speculative.ngram_worker.NGRAMWorker._prepare_draft_tokens
    edits:
      - match: assert bs == len(self.prev_accept_lens)
        append: |
          lengths = zip(batch.seq_lens.tolist(), base_lens)
          self.prev_accept_lens = [length + 1 - known for length, known in lengths]
