# Lengthens each eager step by the tokens drafted so far. Graph replay needs the same.
patches:
  - target: sglang.srt.layers.attention.flashinfer_mla_backend.FlashInferMLAMultiStepDraftBackend.init_forward_metadata
    edits: &each_step
      - match: |
          self.attn_backends[i].init_forward_metadata(forward_batch)
        replacement: |
          step = __import__("copy").copy(forward_batch)
          step.seq_lens, step.seq_lens_cpu = step.seq_lens + i + 1, None
          step.seq_lens_sum = int(step.seq_lens.sum())
          self.attn_backends[i].init_forward_metadata(step)
  - target: sglang.srt.layers.attention.trtllm_mla_backend.TRTLLMMLAMultiStepDraftBackend.init_forward_metadata
    edits: *each_step
