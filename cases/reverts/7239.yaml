format: 1
bug: >-
  Draft slots are read as step-major, though they are branch-major.
backend: fa3
oracle: visibility
case:
  {mode: draft_decode, requests: [{prefix: 1}], topk: 2, steps: 2, draft_tokens: 3}
variants:
  - patches:
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
        edits:
          - match: |
              cache_loc = forward_batch.out_cache_loc.view(
                  -1, self.speculative_num_steps
              )
              metadata_expand.page_table = (
            replacement: |
              cache_loc = forward_batch.out_cache_loc.view(self.speculative_num_steps, -1)
              cache_loc = cache_loc.T.contiguous()
              metadata_expand.page_table = (
      - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
        edits:
          - match: |
              cache_loc = out_cache_loc.view(-1, self.speculative_num_steps)
            replacement: |
              cache_loc = out_cache_loc.view(self.speculative_num_steps, -1).T.contiguous()
