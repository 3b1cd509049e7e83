format: 1
bug: With DP attention, the budget for a block draft's KV pool divides its heads among too many ranks.
backend: fa3
oracle: memory
case:
  {mode: loop, requests: [{prefix: 1, limit: 2}], topk: 1, steps: 1, draft_tokens: 2, context_len: 12,
   pool: 32, algorithm: dflash, dp_attention: true, switches: [memory_budget]}
variants:
  - patches:
      - target: sglang.srt.mem_cache.draft_kv_budget.resolve_dflash_draft_cell_size
        preamble: from sglang.srt import runtime_context
        edits:
          - match: tp_size=attn_tp_size,
            replacement: tp_size=runtime_context.get_parallel().tp_size,
