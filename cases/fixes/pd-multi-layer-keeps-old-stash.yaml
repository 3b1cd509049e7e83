# Empties the stash of each row that a transferred or resumed request takes.
patches:
  - target: sglang.srt.disaggregation.decode.SchedulerDisaggregationDecodeMixin.get_new_prebuilt_batch
    edits:
      - match: "if self.spec_algorithm.is_ngram() and self.draft_worker is not None:"
        prepend: |
          drafter = getattr(self.draft_worker, "draft_worker", None)
          if (kept := getattr(drafter, "boundary_kv_stash_valid_lens", None)) is not None:
              kept.index_fill_(0, batch.req_pool_indices.long(), 0)
