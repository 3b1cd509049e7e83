format: 1
issues:
  - id: wide-trees
    title: A tree with three branches is refused.
    backends: [fa3]
    modes: [loop]
    where: topk>2
    signatures:
      - {oracle: exception, message: too wide}
    case: {mode: loop, requests: [{prefix: 2, limit: 3}], topk: 3, steps: 2, draft_tokens: 3, context_len: 16, pool: 64}
