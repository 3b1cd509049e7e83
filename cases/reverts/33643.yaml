format: 1
bug: >-
  Penalties count only the last token of each accepted run.
backend: fa3
oracle: tokens
case:
  {mode: loop, requests: [{prefix: 2, limit: 11, asks: [repetition]}], topk: 1, steps: 1,
   draft_tokens: 2, context_len: 15, pool: 24}
variants:
  - patches:
      - target: sglang.srt.sampling.penalties.PenaltyRows.commit
        edits:
          - match: accept_mask = accept_mask.view(self.batch_size, -1)
            append: accept_mask = accept_mask & ~torch.nn.functional.pad(accept_mask[:, 1:], (0, 1))
