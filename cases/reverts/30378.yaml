format: 1
bug: The padded rows of a sparse draft extend get negative lengths, which top-k takes as unsigned.
backend: dsa
oracle: bounds
case:
  {mode: draft_extend_v2, requests: [{prefix: 1}], q_heads: 8, head_dim: 576, v_head_dim: 512, dtype: bfloat16,
   mla: true, topk: 1, steps: 2, draft_tokens: 3, page_size: 64, execution: graph, padding: 1, index_topk: 128}
variants:
  # A replay builds its lengths in this kernel, which has the same clamp as the one that was fixed.
  - patches:
      - target: sglang.kernels.ops.attention.dsa.metadata._fused_dsa_draft_extend_metadata_kernel
        edits:
          - match: expanded_seq = tl.maximum(expanded_seq, 0)
