# Cuts the mask down to the rows' width.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._run_fixed_q_len_decode
    edits:
      - match: 'kwargs["mask"] = mask[: group_seq_lens.shape[0]]'
        replacement: 'kwargs["mask"] = mask[: group_seq_lens.shape[0], :q_len_per_req].contiguous()'
