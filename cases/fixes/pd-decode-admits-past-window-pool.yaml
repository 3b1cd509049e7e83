# With pages of one token, a prompt takes as many SWA slots as full ones.
patches:
  - target: sglang.srt.disaggregation.decode.DecodePreallocQueue._allocatable_token_budgets
    edits:
      - match: "allocatable_tokens = available_size - max("
        prepend: |
          if not (self._budgets_count_from_zero() or self._uses_swa_reservation()):
              free, evictable = self._window_available_sizes(), self._window_evictable_sizes()
              available_size = min([available_size, *(free[n] + evictable[n] for n in free)])
