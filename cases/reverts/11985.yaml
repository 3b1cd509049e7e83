format: 1
bug: >-
  At page size 32, the MLA page table kernel fills only half of each block of pages.
backend: trtllm_mla
gpu_class: blackwell
oracle: bounds
case:
  {mode: decode, requests: [{prefix: 2048}], head_dim: 576, v_head_dim: 512, dtype: bfloat16, mla:
   true, page_size: 32, context_len: 4096}
variants:
  - patches:
      - target: sglang.kernels.ops.kvcache.kv_indices.create_flashmla_kv_indices_triton
        edits:
          - match: |
              FLASHMLA_CREATE_KV_BLOCK_SIZE_TRITON // PAGED_SIZE
            replacement: |
              64
  - patches:
      - target: sglang.kernels.ops.attention.kv_indices.create_flashmla_kv_indices_triton
        edits:
          - match: |
              FLASHMLA_CREATE_KV_BLOCK_SIZE_TRITON // PAGED_SIZE
            replacement: |
              64
