# Lengthens each step by the tokens drafted so far.
patches:
  - target: sglang.srt.layers.attention.flashinfer_mla_backend.FlashInferMLAMultiStepDraftBackend.init_forward_metadata
    preamble: &lengthened |
      def at_step(batch, i):
          from copy import copy

          step = copy(batch)
          step.seq_lens = batch.seq_lens + i + 1
          step.seq_lens_cpu = step.seq_lens.cpu()
          step.seq_lens_sum = int(step.seq_lens_cpu.sum())
          return step
    edits: &eager
      - match: |
          self.attn_backends[i].init_forward_metadata(forward_batch)
        replacement: |
          self.attn_backends[i].init_forward_metadata(at_step(forward_batch, i))
  - target: sglang.srt.layers.attention.trtllm_mla_backend.TRTLLMMLAMultiStepDraftBackend.init_forward_metadata
    preamble: *lengthened
    edits: *eager
  - target: sglang.srt.layers.attention.flashinfer_mla_backend.FlashInferMLAMultiStepDraftBackend.init_forward_metadata_out_graph
    preamble: *lengthened
    edits:
      - match: |
          inner_fb, in_capture=in_capture
        replacement: |
          at_step(inner_fb, i), in_capture=in_capture
  - target: sglang.srt.layers.attention.trtllm_mla_backend.TRTLLMMLAMultiStepDraftBackend.init_forward_metadata_out_graph
    preamble: *lengthened
    edits:
      - match: |
          self.attn_backends[i].init_forward_metadata_out_graph(inner_fb)
        replacement: |
          self.attn_backends[i].init_forward_metadata_out_graph(at_step(inner_fb, i))
