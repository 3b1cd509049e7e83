# Turns FlashInfer's base-2 sums into natural ones before they are merged.
patches:
  - target: sglang.srt.models.deepseek_common.attention_forward_methods.forward_mha.DeepseekMHAForwardMixin._chunked_prefix_attn_mha
    preamble: |
      in_base_2 = self.current_attention_backend in ("flashinfer", "trtllm_mla", "flashmla")
      to_natural = 0.6931471805599453 if in_base_2 else 1.0
      accum_lse = accum_lse * to_natural
    edits:
      - match: |
          tmp_output = torch.empty_like(accum_output)
        prepend: |
          lse = lse * to_natural
