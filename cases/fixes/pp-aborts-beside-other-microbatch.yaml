# Takes the way out that chunked-prefill-starves-decode's fix adds, while other requests hold slots.
patches:
  - target: sglang.srt.managers.schedule_batch.retract_decode
    edits:
      - match: "if len(sorted_indices) == 1:"
        prepend: |
          rows = batch.req_to_token_pool
          if get_parallel().pp_size > 1 and rows.size - rows.available_size() > len(sorted_indices):
              batch.shares_pool_with_a_chunk = True
