# Keeps each step's first drafts on its request. The copies wait for the GPU, so this only proves the cause.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.run_batch
    edits:
      - match: self._maybe_report_active_ranks()
        prepend: |
          seed = getattr(ret, "next_draft_input", None)
          if self.disaggregation_mode == DisaggregationMode.DECODE and getattr(seed, "topk_p", None) is not None:
              rows = seed.topk_p, seed.topk_index, seed.hidden_states
              with self.forward_stream_ctx if get_schedule().launches_before_result else nullcontext():
                  ret.first_drafts = [None if own is None else own.cpu() for own in rows]
  - target: sglang.srt.managers.scheduler.Scheduler.process_batch_result
    edits:
      - match: self.batch_result_processor.process_batch_result_decode(batch, result)
        replacement: |
          lengths = [len(req.output_ids) for req in batch.reqs]
          self.batch_result_processor.process_batch_result_decode(batch, result)
          for row, req in enumerate(batch.reqs if hasattr(result, "first_drafts") else ()):
              if len(req.output_ids) > lengths[row]:
                  chances, tokens, hidden = result.first_drafts
                  req.output_topk_p, req.output_topk_index = chances[row], tokens[row]
                  req.output_dsa_topk_indices = None
                  if hidden is not None and not self.spec_algorithm.is_standalone():
                      req.hidden_states_tensor = hidden[row]
