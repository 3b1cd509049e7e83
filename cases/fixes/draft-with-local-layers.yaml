# Gives the second wrapper a buffer of its own. trtllm_mha uses neither wrapper; flashinfer would also
# need indices for the window.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.__init__
    edits:
      - match: |
          assert self.num_wrappers == 1
          self.kv_indptr = [kv_indptr_buf]
        replacement: |
          self.kv_indptr = [kv_indptr_buf, kv_indptr_buf.clone()][: self.num_wrappers]
      - match: |
          assert self.num_wrappers == 1
