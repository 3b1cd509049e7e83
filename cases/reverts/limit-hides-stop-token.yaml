format: 1
bug: >-
  An accepted run that reaches max_new_tokens is sent whole, past a stop token inside it.
fixed_in: 0.5.18
backend: fa3
oracle: tokens
case:
  {mode: loop, requests: [{prefix: 1, limit: 3, stop: 2}], topk: 1, steps: 1, draft_tokens: 2,
   context_len: 16, pool: 32, seed: 1}
variants:
  - patches:
      - target: sglang.srt.managers.req.Req.update_finish_state
        edits:
          - match: new_accepted_tokens = self.output_ids[-new_accepted_len:]
            prepend: |
              if len(self.output_ids) >= (limit := self.sampling_params.max_new_tokens):
                  self.finished_reason, self.finished_len = FINISH_LENGTH(length=limit), limit
                  return
