# Takes each branch's window from the end of its full list of keys.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_decode
    edits:
      - match: |
          kv_indices = self.forward_metadata.window_kv_indices
        append: |
          if forward_batch.spec_info is not None:
              full, slots = self.forward_metadata.kv_indptr, self.forward_metadata.kv_indices
              lengths = full[: len(q) + 1].diff().clamp(max=layer.sliding_window_size + 1)
              kv_indptr = torch.nn.functional.pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
              at = torch.arange(len(q) * (layer.sliding_window_size + 1), device=q.device)
              row = torch.searchsorted(kv_indptr[1:], at, right=True).clamp(max=len(q) - 1)
              kv_indices = slots[(at + full[row + 1] - kv_indptr[row + 1]).clamp(max=len(slots) - 1)]
