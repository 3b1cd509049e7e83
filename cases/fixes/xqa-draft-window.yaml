# Gives each draft token a row of its own.
# The real remedy is FlashInfer 0.6.16.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend._run_fixed_q_len_decode
    preamble: |
      if self.is_xqa_impl and q_len_per_req > 1 and window_left >= 0:
          behind = torch.arange(1 - q_len_per_req, 1, dtype=seq_lens.dtype, device=seq_lens.device)
          seq_lens = (seq_lens[:, None] + behind).flatten().clamp_min(1)
          block_tables = block_tables.repeat_interleave(q_len_per_req, 0)
          q_len_per_req, mask = 1, None
    edits: []
