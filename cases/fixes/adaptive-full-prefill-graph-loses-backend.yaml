# Plans a full graph's replay on the backend that it was captured with.
patches:
  - target: sglang.srt.model_executor.runner.prefill_cuda_graph_runner.PrefillCudaGraphRunner.__init__
    edits:
      - match: self.quant_config = getattr(model_runner.model, "quant_config", None)
        append: self._captured_attn_backend = model_runner.attn_backend
  - target: sglang.srt.model_executor.runner.prefill_cuda_graph_runner.PrefillCudaGraphRunner._prepare_forward_metadata_for_replay
    edits:
      - match: r = self._capture_req_slots
        prepend: attn_backend = self._captured_attn_backend
