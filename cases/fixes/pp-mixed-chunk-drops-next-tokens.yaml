# Hands on the sampled tokens whenever a row has one, which the decoding rows of a mixed batch do.
patches:
  - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_prep_batch_result
    edits:
      - match: "if batch.contains_last_prefill_chunk:"
        replacement: "if batch.contains_last_prefill_chunk or batch.decoding_reqs:"
