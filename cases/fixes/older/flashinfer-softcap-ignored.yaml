# Plans every kernel with the model's cap.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.__init__
    preamble: |
      self.cap = getattr(model_runner.model_config.hf_text_config, "attn_logit_softcapping", None)
    edits: []
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterDecode.call_begin_forward
    edits:
      - match: |
          disable_split_kv=(
              disable_split_kv if disable_split_kv is not None else False
          ),
          )
        prepend: |
          logits_soft_cap=self.attn_backend.cap,
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.call_begin_forward
    edits:
      - match: |
          self.num_kv_heads,
          self.head_dim,
          q_data_type=self.q_data_type,
        append: |
          logits_soft_cap=self.attn_backend.cap,
      - match: |
          wrapper_paged.begin_forward(
        prepend: |
          if not uses_fast_prefill:
              paged_plan_kwargs["logits_soft_cap"] = self.attn_backend.cap
