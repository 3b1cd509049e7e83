# Takes each row's queries from the layout. This runner already replays no graph for them.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.init_forward_metadata
    edits:
      - match: |
          qo_indptr = torch.arange(
          0,
          (1 + bs) * num_draft_tokens,
          step=num_draft_tokens,
          dtype=torch.int32,
          device=self.device,
          )
        append: |
          if (layout := spec_info.ragged_verify_layout) is not None:
              qo_indptr = layout.qo_indptr_device[: bs + 1].int()
