# Takes each row's width from the layout.
patches:
  - target: sglang.srt.kv_canary.plan_input._extract_prefix_lens_and_extend_seq_lens
    edits:
      - match: out_extend_seq_lens.fill_(int(spec_info.draft_token_num))
        append: |
          if (layout := forward_batch.ragged_verify_layout) is not None:
              widths = layout.verify_lens[:bs]
              out_extend_seq_lens[: len(widths)].copy_(widths)
