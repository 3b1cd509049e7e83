format: 1
bug: >-
  A verify spaces each request's saved states by the present draft's length, though adaptive
  speculation keeps room for the longest.
fixed_in: 0.5.13
backend: fa3
oracle: state
case:
  {mode: loop, requests: [{prefix: 1, limit: 4}, {prefix: 1, limit: 4}], topk: 1, steps: 1,
   draft_tokens: 2, context_len: 24, pool: 96, adaptive: true, state: gdn}
variants:
  - patches:
      - target: sglang.kernels.ops.attention.linear.fused_sigmoid_gating_recurrent.fused_sigmoid_gating_delta_rule_update
        edits:
          - match: cache_stride_steps = intermediate_states_buffer.stride(0) // (HV * K * V)
            replacement: cache_stride_steps = cache_steps
