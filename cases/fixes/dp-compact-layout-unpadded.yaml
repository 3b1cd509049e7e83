# Gives the layout a row for each row of the padded batch, as a graph's replay does.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
    edits:
      - match: ragged_layout = forward_batch.ragged_verify_layout
        append: |
          if ragged_layout is not None and len(ragged_layout.verify_lens) < batch_size:
              ragged_layout = ragged_layout.padded_to_bucket(
                  padded_bs=batch_size, cap=self.speculative_num_draft_tokens
              )
