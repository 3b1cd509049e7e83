# Sends the draft's window layers with the target's, whose SWA slots they share.
patches:
  - target: sglang.srt.disaggregation.utils.setup_state_kv_args
    edits:
      - match: 'if isinstance(storage, StaticKVStorage):'
        prepend: |
          if StateType.SWA in kv_args.state_types and hasattr(draft_token_to_kv_pool, "swa_kv_pool"):
              at = kv_args.state_types.index(StateType.SWA)
              lists = kv_args.state_data_ptrs, kv_args.state_data_lens, kv_args.state_item_lens
              for own, more in zip(lists, draft_token_to_kv_pool.get_state_buf_infos()):
                  own[at] = [*own[at], *more]
