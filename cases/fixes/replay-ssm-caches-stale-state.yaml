# Without an extra buffer the radix cache takes the live slot, so the ring is folded at each commit.
patches:
  - target: sglang.srt.speculative.spec_utils.commit_mamba_states_after_verify
    edits:
      - match: |
          replay_indices = state_slots.request_units[:bs]
        append: |
          from sglang.srt.runtime_context import get_memory

          slot_is_read = not (
              get_exec().mamba.enable_mamba_extra_buffer or get_memory().disable_radix_cache
          )
      - match: |
          fold_every_commit=spec_state.temporal.dtype != torch.float32,
        replacement: |
          fold_every_commit=slot_is_read or spec_state.temporal.dtype != torch.float32,
