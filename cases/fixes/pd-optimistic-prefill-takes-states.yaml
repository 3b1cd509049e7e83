patches:
  - target: sglang.srt.disaggregation.prefill.SchedulerDisaggregationPrefillMixin.checkpoint_disagg_prefill
    edits:
      - match: "if req.pending_bootstrap and _uses_write_through_cache(cache):"
        replacement: "if req.pending_bootstrap and _uses_write_through_cache(cache) and not cache.supports_mamba():"
