# With an SWA pool, waits for the forward before it processes a result.
patches:
  - target: sglang.srt.disaggregation.prefill.SchedulerDisaggregationPrefillMixin.event_loop_overlap_disagg_prefill
    edits:
      - match: "if self._war_barrier_is_coarse():"
        replacement: "if self._war_barrier_is_coarse() and not self.is_hybrid_swa:"
