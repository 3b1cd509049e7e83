# Runs a verify's attention on whole requests only, as a padded prefill's is run on its real rows.
patches:
  - target: sglang.srt.layers.attention.graph_utils.padded_extend_real_tokens
    edits:
      - match: 'if not mode.is_extend() or mode.is_target_verify():'
        prepend: |
          if mode.is_target_verify() and forward_batch._original_num_tokens is not None:
              planned = forward_batch.batch_size * forward_batch.spec_info.draft_token_num
              return planned if 0 < planned < num_tokens else None
  # It takes a verify's width from the padded tokens.
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.init_forward_metadata
    edits:
      - match: 'tokens_per_req = forward_batch.input_ids.shape[0] // batch_size'
        append: |
          if forward_batch._original_num_tokens is not None:
              tokens_per_req = min(tokens_per_req, forward_batch.spec_info.draft_token_num)
