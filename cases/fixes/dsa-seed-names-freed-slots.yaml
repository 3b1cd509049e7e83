# Has the draft select positions, which it turns into slots when it attends.
patches:
  - target: sglang.srt.layers.attention.dsa.utils.should_use_dsa_fused_topk
    edits:
      - match: pd_index_share_seed = (
        prepend: |
          if seed_dsa_topk_from_draft_extend:
              return False
