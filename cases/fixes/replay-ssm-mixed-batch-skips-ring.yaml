# A mixed batch reads the live slot too.
patches:
  - target: sglang.srt.speculative.spec_utils.commit_mamba_states_after_verify
    edits:
      - match: |
          commit_gdn_replayssm_after_verify(
        prepend: |
          from sglang.srt.runtime_context import get_schedule

          slot_is_read = slot_is_read or get_schedule().enable_mixed_chunk
