# Sizes the canary for the deepest draft that adaptive speculation may choose.
patches:
  - target: sglang.srt.kv_canary.api.install_canary
    edits:
      - match: speculative_num_steps = int(get_spec().speculative_num_steps or 1)
        append: |
          if get_spec().speculative_adaptive:
              speculative_num_steps = get_spec().max_speculative_num_draft_tokens - 1
  - target: sglang.srt.kv_canary.capacities.CanaryLaunchCapacities.from_args
    edits:
      - match: spec_num_draft_tokens = get_spec().speculative_num_draft_tokens
        append: |
          if get_spec().speculative_adaptive:
              spec_num_draft_tokens = get_spec().max_speculative_num_draft_tokens
