# Builds a causal mask of the rows' own width where they are wider than the stored one.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._run_fixed_q_len_decode
    edits:
      - match: |
          def run_group(group_query, group_block_tables, group_seq_lens, group_out=None):
        prepend: |
          if mask is not None and q_len_per_req > mask.shape[1]:
              seen = torch.arange(1, q_len_per_req + 1, device=mask.device)[:, None]
              bits = (seen - torch.arange(0, q_len_per_req, 32, device=mask.device)).clamp(0, 32)
              mask = ((1 << bits) - 1).to(torch.int32).repeat(len(mask), 1, 1).view(torch.uint16)
