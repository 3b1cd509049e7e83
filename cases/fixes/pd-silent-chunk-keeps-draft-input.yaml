# Drops the batch's draft input along with the result, which no stage needs for an unfinished prefill.
patches:
  - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_make_skip_output_result
    edits:
      - match: bs = len(batch.reqs)
        append: |
          batch.spec_info = None
