format: 1
bug: >-
  The tokens that a block's verify accepts never reach the penalties' counts.
backend: fa3
oracle: tokens
case:
  {mode: loop, algorithm: dflash, requests: [{prefix: 1, limit: 10, asks: [frequency]}], topk: 1,
   steps: 1, draft_tokens: 2, context_len: 12, pool: 20, seed: 1}
variants:
  - patches:
      - target: sglang.srt.speculative.dflash_worker_v2.DFlashWorkerV2.forward_batch_generation
        edits:
          - match: accept = verify.commit(accept, logits_output=logits_output)
            replacement: |
              if batch.return_logprob:
                  accept.compute_logprobs(batch, logits_output)
