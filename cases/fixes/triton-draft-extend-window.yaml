# Fills the window's indices from the prefix, as verify does, and hands them to the graph.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._update_draft_extend_buffers
    edits:
      - match: |
          return qo_indptr, kv_indptr, num_tokens_per_req
        prepend: |
          if self.sliding_window_size:
              update_sliding_window_buffer(
                  self.window_kv_indptr, self.req_to_token, self.sliding_window_size, kv_lens,
                  req_pool_indices[:bs], bs, token_to_kv_pool=self.token_to_kv_pool,
                  window_kv_indices=self.cuda_graph_window_kv_indices,
              )
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._build_cuda_graph_forward_metadata
    edits:
      - match: |
          window_kv_indices=None,
        replacement: |
          window_kv_indices=getattr(self, "cuda_graph_window_kv_indices", None),
