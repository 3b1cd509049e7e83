# Takes each row's queries from the layout, and runs such a verify without a graph.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.init_forward_metadata
    edits:
      - match: |
          qo_indptr = torch.arange(
          0,
          (1 + bs) * num_tokens_per_req,
          step=num_tokens_per_req,
          dtype=torch.int32,
          device=self.device,
          )
        append: |
          if forward_batch.ragged_verify_layout is not None:
              qo_indptr = forward_batch.ragged_verify_layout.qo_indptr_device[: bs + 1].int()
  - target: sglang.srt.model_executor.runner.decode_cuda_graph_runner.DecodeCudaGraphRunner.__init__
    edits:
      - match: ragged_verify_compact_graphs_enabled(self.model_runner.spec_algorithm)
        append: and self.model_runner.attn_backend.supports_ragged_verify_graph
  - target: sglang.srt.model_executor.runner.decode_cuda_graph_runner.DecodeCudaGraphRunner.can_run_graph
    edits:
      - match: 'if forward_batch.replace_embeds is not None:'
        prepend: |
          if forward_batch.ragged_verify_layout is not None and not self.ragged_verify_mode:
              return False
  # With no ragged graphs, a batch that is larger than every graph is compact too.
  - target: sglang.srt.speculative.dspark_components.dspark_verify.TargetVerifyExecutor.run_compact
    edits:
      - match: 'if self.verify_epilogue is not None:'
        replacement: 'if self.verify_epilogue is not None and bs <= self.verify_epilogue.max_bs:'
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._forward_extend_unified
    edits:
      - match: 'if forward_batch.extend_start_loc is None:'
        prepend: |
          if forward_batch.ragged_verify_layout is not None:
              extend_seq_lens = self.forward_metadata.qo_indptr[: bs + 1].diff()
