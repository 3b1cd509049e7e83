# Gives the layout a row for each row of the padded batch, and attention only the real tokens.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
    edits:
      - match: ragged_layout = forward_batch.ragged_verify_layout
        append: |
          if ragged_layout is not None and len(ragged_layout.verify_lens) < batch_size:
              ragged_layout = ragged_layout.padded_to_bucket(
                  padded_bs=batch_size, cap=self.speculative_num_draft_tokens
              )
  - target: sglang.srt.layers.attention.graph_utils.padded_extend_real_tokens
    edits:
      - match: 'if not mode.is_extend() or mode.is_target_verify():'
        prepend: |
          if mode.is_target_verify() and forward_batch.ragged_verify_layout is not None:
              packed = forward_batch._original_num_tokens
              return packed if packed and packed < num_tokens else None
