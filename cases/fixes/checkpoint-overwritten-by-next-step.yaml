# Spaces the checkpoints so that two steps in a row cannot each pass one.
patches:
  - target: sglang.srt.arg_groups.speculative_hook.handle_speculative_decoding
    edits:
      - match: cfg = resolving_view(server_args)
        append: |
          widest = cfg.speculative_num_draft_tokens or cfg.speculative_dflash_block_size or 0
          if not cfg.disable_overlap_schedule and widest <= cfg.mamba_track_interval < 2 * widest:
              spacing = 2 * cfg.mamba_track_interval
              declare_resolution(server_args, "handle_speculative_decoding", mamba_track_interval=spacing)
