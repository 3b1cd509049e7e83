# Leaves the shared buffers to the full layers' wrapper, and gives the window layers' wrapper its own,
# with the end of each branch's keys. trtllm_mha uses neither wrapper.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.__init__
    edits:
      - match: |
          assert self.num_wrappers == 1
          self.kv_indptr = [kv_indptr_buf]
        replacement: |
          self.kv_indptr = [kv_indptr_buf.clone(), kv_indptr_buf][-self.num_wrappers :]
      - match: |
          assert self.num_wrappers == 1
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.init_cuda_graph_state
    edits:
      - match: |
          for i in range(self.num_wrappers):
        prepend: |
          self.cuda_graph_kv_indices.reverse()
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterDecode.update_sliding_window
    preamble: |
      global global_override_indptr_cpu
      draft, whole_indptr_cpu = spec_info, global_override_indptr_cpu
    edits:
      - match: |
          use_sliding_window_kv_pool = (
        prepend: |
          spec_info, global_override_indptr_cpu = draft, whole_indptr_cpu
          if wrapper_id == 0 and getattr(draft, "kv_indptr", None) is not None:
              from types import SimpleNamespace

              lengths = draft.kv_indptr.diff().clamp(max=self.sliding_window_size + 1)
              indptr = self.kv_indptr[0][: len(lengths) + 1]
              indptr[1:] = lengths.cumsum(0)
              skipped = (draft.kv_indptr - indptr)[1:].repeat_interleave(lengths)
              slots = draft.kv_indices[skipped + torch.arange(len(skipped), device=skipped.device)]
              if decode_wrappers[0].is_cuda_graph_enabled:
                  slots = decode_wrappers[0]._paged_kv_indices_buf[: len(slots)].copy_(slots)
              spec_info = SimpleNamespace(kv_indptr=indptr, kv_indices=slots)
              global_override_indptr_cpu = indptr.cpu()
