# Hands over the first drafts as EAGLE's are, with an empty hidden state.
patches:
  - target: sglang.srt.disaggregation.prefill.SchedulerDisaggregationPrefillMixin.process_batch_result_disagg_prefill
    edits:
      - match: req.hidden_states_tensor = None
        replacement: |
          req.hidden_states_tensor = None
          if self.spec_algorithm.is_standalone():
              req.output_topk_p = draft_input.topk_p[i]
              req.output_topk_index = draft_input.topk_index[i]
              req.hidden_states_tensor = torch.zeros(())
  - target: sglang.srt.speculative.spec_info.SpeculativeAlgorithm.build_disagg_draft_input
    edits:
      - match: 'if self.is_eagle():'
        replacement: 'if self.is_eagle() or self.is_standalone():'
  - target: sglang.srt.speculative.eagle_disaggregation.build_eagle_disagg_draft_input
    edits:
      - match: spec_info.capture_hidden_mode = CaptureHiddenMode.LAST
        append: |
          if batch.spec_algorithm.is_standalone():
              spec_info.hidden_states, spec_info.capture_hidden_mode = None, CaptureHiddenMode.NULL
  # Its draft extend may replay a prefill graph, and a decode server has no prompt to score.
  - target: sglang.srt.model_executor.runner.prefill_cuda_graph_runner.PrefillCudaGraphRunner._prefill_logits_buffer_rows
    edits:
      - match: 'if not forward_batch.return_logprob:'
        replacement: 'if not forward_batch.return_logprob or forward_batch.extend_logprob_start_lens_cpu is None:'
