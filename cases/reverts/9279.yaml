format: 1
bug: >-
  On a window layer, the tree mask is read without the window's offset.
backend: triton
oracle: visibility
case:
  {mode: target_verify, requests: [{prefix: 4}], window: 2, topk: 1, steps: 1, draft_tokens: 2}
variants:
  - patches:
      - target: sglang.kernels.ops.attention.extend_attention._fwd_kernel
        edits:
          - match: |
              window_kv_offset = tl.load(window_kv_offset_ptr + cur_seq)
            replacement: |
              window_kv_offset = 0
