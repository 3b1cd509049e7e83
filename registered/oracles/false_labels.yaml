# Each leaves the answers right, and makes a label untrue. For test_labels_are_observed.py.
faults:
  verify graph unused: &unused
    - patches:
        - target: sglang.srt.model_executor.runner.decode_cuda_graph_runner.DecodeCudaGraphRunner.can_run_graph
          preamble: return False
          edits: []

  small graph unused: *unused

  prefill graph unused:
    - patches:
        - target: sglang.srt.model_executor.runner.prefill_cuda_graph_runner.PrefillCudaGraphRunner.can_run_graph
          preamble: return False
          edits: []

  draft graphs not captured:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker._capture_cuda_graphs
          preamble: |
            self.cuda_graph_runner = self.cuda_graph_runner_for_draft_extend = None
            return
          edits: []

  draft extend graph unused:
    - patches:
        - target: sglang.srt.speculative.eagle_draft_extend_cuda_graph_runner.EAGLEDraftExtendCudaGraphRunner.can_run_graph
          preamble: return False
          edits: []

  other class:
    - patches:
        - target: sglang.srt.layers.attention.attention_registry.create_flashattention_v3_backend
          preamble: return create_triton_backend(runner)
          edits: []

  other draft class:
    - patches:
        - target: sglang.srt.speculative.draft_utils.DraftBackendFactory._create_fa3_decode_backend
          preamble: return self._create_triton_decode_backend()
          edits: []

  other version:
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.__init__
          preamble: fa_impl_ver = 3
          edits: []

  no kernel:
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
          preamble: |
            self.token_to_kv_pool.get_key_buffer(layer.layer_id)[forward_batch.out_cache_loc] = k
            self.token_to_kv_pool.get_value_buffer(layer.layer_id)[forward_batch.out_cache_loc] = v
            row = self.req_to_token[forward_batch.req_pool_indices[0], : forward_batch.seq_lens[0]]
            keys, values = (b[row, 0].float() for b in self.token_to_kv_pool.get_kv_buffer(layer.layer_id))
            return ((q.float() @ keys.T * layer.scaling).softmax(-1) @ values).to(q.dtype)
          edits: []
