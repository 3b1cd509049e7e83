# A retraction saves only the slot, so a decode server folds the ring at each commit.
patches:
  - target: sglang.srt.speculative.spec_utils.commit_mamba_states_after_verify
    edits:
      - match: "slot_is_read = not ("
        replacement: |
          from sglang.srt.runtime_context import get_disagg

          slot_is_read = get_disagg().disaggregation_mode == "decode" or not (
