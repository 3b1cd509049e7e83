# An idle rank has only padding, which the canary skips, so its lengths stay at zero.
patches:
  - target: sglang.srt.kv_canary.plan_input._extract_prefix_lens_and_extend_seq_lens
    edits:
      - match: spec_info = forward_batch.spec_info
        append: |
          if forward_mode.is_idle():
              return
