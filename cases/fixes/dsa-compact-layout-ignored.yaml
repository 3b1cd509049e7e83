# Leaves out the rows that the layout has dropped.
patches:
  - target: sglang.srt.layers.attention.dsa_backend.DeepseekSparseAttnBackend.init_forward_metadata
    edits:
      - match: 'indexer_k_start_end, token_to_batch_idx, indexer_k_start_cpu = ('
        prepend: |
          if (layout := forward_batch.ragged_verify_layout) is not None:
              widths = layout.verify_lens[:batch_size]
              kept = (torch.arange(draft_token_num, device=device) < widths[:, None]).flatten()
              seqlens_expanded, page_table = seqlens_expanded[kept], page_table[kept]
              extend_seq_lens_cpu = widths.tolist()
              cu_seqlens_q = cu_seqlens_q[: len(page_table) + 1]
