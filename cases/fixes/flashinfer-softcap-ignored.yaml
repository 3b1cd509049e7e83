# Plans every kernel with the model's cap.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.__init__
    preamble: |
      self.cap = getattr(model_runner.model_config.hf_text_config, "attn_logit_softcapping", None)
    edits: []
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterDecode.call_begin_forward
    edits:
      - match: |
          if wrapper_uses_fast_decode_plan:
        prepend: |
          if not wrapper_uses_fast_decode_plan:
              wrapper.begin_forward = partial(wrapper.begin_forward, logits_soft_cap=self.attn_backend.cap)
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.call_begin_forward
    edits:
      - match: |
          self.num_kv_heads,
          self.head_dim,
          q_data_type=self.q_data_type,
        append: |
          logits_soft_cap=self.attn_backend.cap,
      - match: |
          if window_left >= 0:
        prepend: |
          if not uses_fast_prefill:
              paged_plan_kwargs["logits_soft_cap"] = self.attn_backend.cap
