# Takes the way out that chunked-prefill-starves-decode's fix adds, while other requests hold slots.
patches:
  - target: sglang.srt.managers.schedule_batch.retract_decode
    edits:
      - match: "if len(sorted_indices) == 1:"
        prepend: |
          rows = batch.req_to_token_pool
          if get_parallel().pp_size > 1 and rows.size - rows.available_size() > len(sorted_indices):
              batch.shares_pool_with_a_chunk = True
  # A microbatch that is left empty would merge its last prefill again, retracted requests too.
  - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin.event_loop_pp
    edits:
      - match: "batch = plan.batch_to_run"
        append: |
          if batch is None:
              self.last_mbs[mb_id] = None
