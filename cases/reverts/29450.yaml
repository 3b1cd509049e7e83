format: 1
bug: >-
  The graph's buffer for the tree mask leaves out each request's draft-by-draft block.
backend: triton
oracle: bounds
case:
  {mode: target_verify, requests: [{prefix: 2}], topk: 1, steps: 2, draft_tokens: 3, context_len: 4,
   execution: graph}
variants:
  - patches:
      - target: sglang.srt.layers.attention.verify_mask.tree_mask_numel
        edits:
          - match: |
              per_req = num_draft_tokens * (max_context_len + num_draft_tokens)
            replacement: |
              per_req = num_draft_tokens * max_context_len
  - patches:
      - target: sglang.srt.layers.attention.verify_mask.tree_mask_numel
        edits:
          - match: |
              per_req = num_draft_tokens * (max_kv_len + num_draft_tokens)
            replacement: |
              per_req = num_draft_tokens * max_kv_len
      - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.__init__
        edits:
          - match: |
              self.max_kv_len = self.req_to_token_pool.row_width
            append: |
              self.context_len = model_runner.model_config.context_len
      - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.init_cuda_graph_state
        edits:
          - match: |
              max_kv_len=self.max_kv_len,
            replacement: |
              max_kv_len=self.context_len,
