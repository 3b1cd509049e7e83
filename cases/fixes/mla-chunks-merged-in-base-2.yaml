# Converts the sums where FlashInfer returns them, so every model's merge and every subclass of the
# two backends gets natural ones. flashmla inherits the first, and cutedsl_mla the second.
patches:
  - target: sglang.srt.layers.attention.flashinfer_mla_backend.FlashInferMhaChunkKVRunner.forward
    edits:
      - match: return o
        prepend: |
          if forward_batch.attn_attend_prefix_cache or forward_batch.mha_return_lse:
              # FlashInfer returns a base-2 LSE; merge_state takes a natural-log one.
              o, lse = o
              return o, lse.mul_(0.6931471805599453)  # ln(2)
  - target: sglang.srt.layers.attention.trtllm_mla_backend.TRTLLMMLABackend._run_prefill_kernel
    edits:
      - match: |
          return flashinfer.prefill.trtllm_ragged_attention_deepseek(
              query=q,
              key=k,
              value=v,
              workspace_buffer=self.workspace_buffer,
              batch_size=batch_size,
              window_left=-1,
              enable_pdl=False,
              max_q_len=max_q_len,
              bmm1_scale=q_scale * k_scale * layer.scaling,
              bmm2_scale=v_scale,
              cum_seq_lens_q=cum_seq_lens_q,
              cum_seq_lens_kv=cum_seq_lens_kv,
              seq_lens=seq_lens_kv,
              max_kv_len=max_kv_len,
              is_causal=is_causal,
              return_lse=return_lse,
              o_sf_scale=o_sf_scale,
              out=out_buffer,
              skip_softmax_threshold_scale_factor=envs.SGLANG_SKIP_SOFTMAX_PREFILL_THRESHOLD_SCALE_FACTOR.get(),
          )
        append: |
          if return_lse:
              # trtllm-gen returns a base-2 LSE; merge_state takes a natural-log one.
              out, lse = result
              return out, lse.mul_(math.log(2))
          return result
      - match: return flashinfer.prefill.trtllm_ragged_attention_deepseek(
        replacement: result = flashinfer.prefill.trtllm_ragged_attention_deepseek(
