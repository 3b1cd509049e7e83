format: 1
issues:
  - id: our-sinks
    title: A tree adds the attention sink twice.
    backends: [fa3, fa4]
    modes: [target_verify]
    where: topk>1,sinks=1
    signatures:
      - {oracle: visibility, message: 'times their weight'}
      - {oracle: numeric, message: allowed, where: seq_len>=48, backend: fa3, mode: target_verify}
      - {oracle: ledger, message: 'leaked'}
    case: {mode: target_verify, requests: [{prefix: 1, tree: [0]}], sinks: true,
           topk: 2, steps: 1, draft_tokens: 2}
    since: 0.5.13
    fixed_in: 2.0.0
    architectures: [hopper]
    kernels: emulated
    installed: torch>=2
    upstream: https://example.com/pull/1
    fix_needs: [tree-sink-counted-twice]
    fix_works_on: emulated
