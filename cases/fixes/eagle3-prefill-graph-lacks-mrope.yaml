# Gives the graph a buffer for these positions whenever the model takes them.
patches:
  - target: sglang.srt.model_executor.runner.prefill_cuda_graph_runner.PrefillCudaGraphRunner.__init__
    edits:
      - match: self.is_multimodal = model_runner.model_config.is_multimodal
        append: self.is_multimodal = self.is_multimodal or model_runner.model_config.model_is_mrope
