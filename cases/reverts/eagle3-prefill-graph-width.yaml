format: 1
bug: >-
  An EAGLE3 draft's prefill graph has room for one of the target's states, though it is given three.
fixed_in: 0.5.14
backend: fa3
oracle: exception
case:
  {mode: loop, requests: [{prefix: 2, limit: 2}], topk: 1, steps: 1, draft_tokens: 2,
   context_len: 16, pool: 64, algorithm: eagle3, prefill_graph: true, execution: graph}
variants:
  - patches:
      - target: sglang.srt.model_executor.runner.prefill_cuda_graph_runner.PrefillCudaGraphRunner.__init__
        edits:
          - match: hidden_dim = get_draft_input_from_target_hidden_dim(model_runner)
            replacement: hidden_dim = model_runner.model_config.spec_hidden_size
