# Ends a middle chunk with the prompt's next token, as the single-layer worker does.
patches:
  - target: sglang.srt.speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker._draft_extend_for_prefill
    edits:
      - match: |
          forward_batch.extend_seq_lens,
          next_token_ids,
        replacement: |
          forward_batch.extend_seq_lens,
          _eagle_prefill_tail_tokens(batch, next_token_ids),
      - match: 'if not batch.forward_mode.is_idle():'
        prepend: from sglang.srt.speculative.eagle_utils import _eagle_prefill_tail_tokens
