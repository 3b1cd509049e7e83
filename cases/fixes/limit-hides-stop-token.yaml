# Looks for a stop token first, among the tokens that fit within the limit.
patches:
  - target: sglang.srt.managers.schedule_batch.Req.update_finish_state
    edits:
      - match: |
          if len(self.output_ids) >= self.sampling_params.max_new_tokens:
        prepend: |
          if self._check_token_based_finish(self.output_ids[-new_accepted_len:]):
              if self.finished_len <= self.sampling_params.max_new_tokens:
                  return
