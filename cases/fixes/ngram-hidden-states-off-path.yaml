# Moves the accepted path's hidden states to the front, as is done for its tokens and keys.
patches:
  - target: sglang.srt.speculative.ngram_worker.NGRAMWorker.forward_batch_generation
    edits:
      - match: next_token_ids = accept_tokens
        append: |
          if logits_output.hidden_states is not None:
              on_path = accept_index.flatten().clamp(min=0).long()
              logits_output.hidden_states = logits_output.hidden_states[on_path]
