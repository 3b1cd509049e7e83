# Makes room for the padding.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.init_cuda_graph_state
    edits:
      - match: |
          (max_num_tokens * self.max_kv_len,),
        replacement: |
          (max_num_tokens * self.max_kv_len + 256,),
