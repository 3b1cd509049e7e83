# Decodes each query by itself, with no mask, where rows are wider than the stored mask.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._run_fixed_q_len_decode
    edits:
      - match: |
          def run_group(group_query, group_block_tables, group_seq_lens, group_out=None):
        prepend: |
          if mask is not None and q_len_per_req > mask.shape[1]:
              later = torch.arange(q_len_per_req - 1, -1, -1, device=mask.device)
              seq_lens = (seq_lens[:, None] - later).clamp(min=1).flatten().to(seq_lens.dtype)
              block_tables = block_tables.repeat_interleave(q_len_per_req, dim=0)
              q_len_per_req, mask = 1, None
