# Builds the input that UNO's prefill would have left.
patches:
  - target: sglang.srt.speculative.spec_info.SpeculativeAlgorithm.build_disagg_draft_input
    edits:
      - match: 'if self.is_ngram():'
        prepend: |
          if self.is_uno():
              from sglang.srt.managers.overlap_utils import RelayPayload
              from sglang.srt.runtime_context import get_schedule, get_spec
              from sglang.srt.speculative.uno_info import UnoDraftInput

              spec = get_spec()
              has_trees = spec.speculative_eagle_topk > 1
              width = spec.speculative_num_steps + 1 if has_trees else spec.speculative_num_draft_tokens
              state = UnoDraftInput(last_tokens_tensor, batch.seq_lens, width)
              if get_schedule().launches_before_result:
                  state.future_indices = batch.req_pool_indices
                  future_map.publish(state.future_indices, batch.seq_lens)
                  future_map.stash(state.future_indices, RelayPayload(bonus_tokens=last_tokens_tensor))
              return state
