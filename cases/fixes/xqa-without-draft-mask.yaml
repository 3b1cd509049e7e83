# Gives XQA a bit-packed causal mask, and a contiguous query.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._run_fixed_q_len_decode
    edits:
      - match: |
          kwargs["q_len_per_req"] = q_len_per_req
        append: |
          if self.is_xqa_impl:
              group_query, device = group_query.contiguous(), group_query.device
              seen = torch.arange(1, q_len_per_req + 1, device=device)[:, None]
              bits = (seen - torch.arange(0, q_len_per_req, 32, device=device)).clamp(0, 32)
              words = ((1 << bits) - 1).to(torch.int32).repeat(len(group_seq_lens), 1, 1)
              kwargs["mask"] = words.view(torch.uint16)
