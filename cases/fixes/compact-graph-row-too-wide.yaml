# Takes the capped layout, as the recurrent backends do. The leftover tokens then belong to no row.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
    edits:
      - match: padded = ragged_verify_layout.padded_to_bucket(padded_bs=bs)
        replacement: |
          padded = ragged_verify_layout.padded_to_bucket(
              padded_bs=bs, cap=self.speculative_num_draft_tokens
          )
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._write_ragged_verify_graph_metadata
    edits:
      - match: padded_layout = ragged_layout.padded_to_bucket(padded_bs=bs)
        replacement: |
          padded_layout = ragged_layout.padded_to_bucket(
              padded_bs=bs, cap=metadata.max_seq_len_q
          )
