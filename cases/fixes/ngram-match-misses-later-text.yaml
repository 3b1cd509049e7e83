# Looks each request's text up afresh at every step.
patches:
  - target: sglang.srt.speculative.ngram_worker.NGRAMWorker._prepare_draft_tokens
    edits:
      - match: self.ngram_corpus.synchronize()
        append: self.ngram_corpus.erase_match_state(req_ids)
