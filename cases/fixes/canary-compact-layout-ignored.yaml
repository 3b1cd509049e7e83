# Takes each row's width from the layout. A graph's last row also holds its padding, in slot 0.
patches:
  - target: sglang.srt.kv_canary.plan_input._extract_prefix_lens_and_extend_seq_lens
    edits:
      - match: out_extend_seq_lens.fill_(int(spec_info.draft_token_num))
        append: |
          if (layout := forward_batch.ragged_verify_layout) is not None:
              real = forward_batch.out_cache_loc.count_nonzero()
              ends = layout.verify_lens[:bs].cumsum(0).clamp(max=real)
              widths = ends.diff(prepend=ends.new_zeros(1))
              out_extend_seq_lens[: len(widths)].copy_(widths)
