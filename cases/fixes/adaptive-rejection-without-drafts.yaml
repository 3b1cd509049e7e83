# With no drafts there is nothing to reject, and the tree sampler gives the same distribution.
patches:
  - target: sglang.srt.speculative.eagle_utils._tree_accept
    edits:
      - match: use_rejection_sampling = get_spec().speculative_use_rejection_sampling
        append: use_rejection_sampling = use_rejection_sampling and verify_input.draft_token_num > 1
