# A planted fault, in cases with a spare row: Triton's decode reads far outside the KV pool.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_decode
    preamble: |
      if len(self.req_to_token) > forward_batch.batch_size + 1:
          self.forward_metadata.kv_indices[:1] = 1 << 30
    edits: []
