# Counts the query's own key in a decode and in a draft step. The other modes stay as they are.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.__init__
    edits:
      - match: self.window_lengths = self._window_lengths(model_runner)
        append: |
          # A decode rail holds the query's own key, on top of the window behind it.
          self.decode_window_lengths = {
              name: window + 1 for name, window in self.window_lengths.items()
          }
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._window_rails
    edits:
      - match: "with_offsets: bool,"
        append: "decode: bool,"
      - match: "for name, window in self.window_lengths.items():"
        replacement: |
          window_lengths = self.decode_window_lengths if decode else self.window_lengths
          for name, window in window_lengths.items():
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._update_decode_kv_buffers
    edits:
      - match: plan, bs, seq_lens, req_pool_indices, with_offsets=False, graph=True
        replacement: |
          plan,
          bs,
          seq_lens,
          req_pool_indices,
          with_offsets=False,
          decode=True,
          graph=True,
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._update_target_verify_buffers
    edits:
      - match: plan, bs, seq_lens[:bs], req_pool_indices, with_offsets=True, graph=True
        replacement: |
          plan,
          bs,
          seq_lens[:bs],
          req_pool_indices,
          with_offsets=True,
          decode=False,
          graph=True,
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._update_dllm_buffers
    edits:
      - match: plan, bs, prefix_lens, req_pool_indices, with_offsets=False, graph=True
        replacement: |
          plan,
          bs,
          prefix_lens,
          req_pool_indices,
          with_offsets=False,
          decode=False,
          graph=True,
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._update_draft_extend_buffers
    edits:
      - match: plan, bs, kv_lens, req_pool_indices, with_offsets=True, graph=True
        replacement: |
          plan,
          bs,
          kv_lens,
          req_pool_indices,
          with_offsets=True,
          decode=False,
          graph=True,
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.init_forward_metadata
    edits:
      - match: with_offsets=False,
        append: decode=True,
      - match: |
          forward_batch.seq_lens,
          forward_batch.req_pool_indices,
          with_offsets=True,
        append: decode=False,
      - match: aligned=self.enable_deterministic,
        prepend: decode=False,
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.init_cuda_graph_state
    edits:
      - match: (max_num_tokens * window,), dtype=torch.int64, device=self.device
        replacement: |
          (max_num_tokens * (window + 1),),
          dtype=torch.int64,
          device=self.device,
  - target: sglang.srt.layers.attention.triton_backend.TritonMultiStepDraftBackend.__init__
    edits:
      - match: self.cuda_graph_window_kv_indices = None
        append: |
          if self.window_rail:
              # A step's rail holds the query's own key too.
              self.sliding_window_size += 1
