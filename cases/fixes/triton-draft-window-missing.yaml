# Takes each branch's window from the end of its full list of keys.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_decode
    edits:
      - match: |
          kv_indices = self.forward_metadata.window_kv_indices
        append: |
          if forward_batch.spec_info is not None:
              full, slots = self.forward_metadata.kv_indptr, self.forward_metadata.kv_indices
              buffer = getattr(self, "cuda_graph_kv_indices", None)
              if buffer is not None and buffer.data_ptr() == slots.data_ptr():
                  slots = buffer  # A captured draft step was given only the buffer's start.
              lengths = full[: len(q) + 1].diff().clamp(max=layer.sliding_window_size + 1)
              kv_indptr = torch.nn.functional.pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
              at = torch.arange(len(q) * (layer.sliding_window_size + 1), device=q.device)
              row = torch.searchsorted(kv_indptr[1:], at, right=True).clamp(max=len(q) - 1)
              kv_indices = slots[(at + full[row + 1] - kv_indptr[row + 1]).clamp(max=len(slots) - 1)]
              if self.use_sliding_window_kv_pool:
                  to_swa = self.token_to_kv_pool.full_to_swa_index_mapping
                  kv_indices = to_swa[kv_indices.clamp(0, len(to_swa) - 1)]
