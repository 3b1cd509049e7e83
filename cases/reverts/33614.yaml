format: 1
bug: Each TP rank of a block draft samples from its own renormalised probabilities, so the ranks drift apart.
backend: fa3
oracle: ranks
case:
  {mode: loop, requests: [{prefix: 1, limit: 3, asks: [sampling]}], topk: 1, steps: 1, draft_tokens: 2,
   context_len: 12, pool: 32, algorithm: dflash, attn_tp: 2}
variants:
  - patches:
      - target: sglang.srt.speculative.spec_tp_sync.SpecTpSync.sync
        edits:
          - match: self._tp_group.broadcast(values, src=0)
            replacement: pass
      # 1.0.1 relies on this in place of a broadcast at each step.
      - target: sglang.srt.layers.sampling_renorm.renorm_deterministic
        edits:
          - match: return parallel.tp_size > 1
            replacement: return False
