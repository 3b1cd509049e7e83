# Plans every kernel with the layers' cap. The fast plans of a replay keep the captured kernel.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.__init__
    edits:
      - match: self.enable_mis = get_exec().features.enable_mis
        append: |
          # FlashInfer compiles the logit cap into a kernel only if plan() gets one.
          self.logits_soft_cap = max(
              getattr(module, "logit_cap", None) or 0.0
              for module in model_runner.model.modules()
          )
      - match: head_dims in cutlass_supported_head_dims
        append: "and not self.logits_soft_cap  # The CUTLASS FMHA has no logit cap."
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend._init_forward_metadata_cp
    edits:
      - match: causal=True,
        append: logits_soft_cap=self.logits_soft_cap,
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterDecode.call_begin_forward
    edits:
      - match: |
          disable_split_kv=(
              disable_split_kv if disable_split_kv is not None else False
          ),
          )
        prepend: logits_soft_cap=self.attn_backend.logits_soft_cap,
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.call_begin_forward
    edits:
      - match: |
          self.num_kv_heads,
          self.head_dim,
          q_data_type=self.q_data_type,
        append: logits_soft_cap=self.attn_backend.logits_soft_cap,
      - match: |
          # The kernel masks the window itself unless a mask carries it: the
        replacement: |
          # fast_prefill_plan reuses the module that plan() picked at capture.
          if not uses_fast_prefill:
              paged_plan_kwargs["logits_soft_cap"] = self.attn_backend.logits_soft_cap

          # The kernel masks the window itself unless a mask carries it: the
