# Plans an eager widened draft extend as its graph is planned: all rows, over the paged cache.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.init_forward_metadata
    edits:
      - match: |
          multi_item_params = MultiItemScoringParams()
        prepend: |
          if forward_batch.forward_mode.is_draft_extend_v2() and getattr(
              forward_batch.spec_info, "num_front_tokens", 0
          ):
              use_ragged = extend_no_prefix = False
              prefix_lens = forward_batch.seq_lens - forward_batch.extend_seq_lens
