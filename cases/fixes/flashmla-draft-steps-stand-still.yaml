# Plans each step with the tokens that the steps so far have added.
patches:
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLAMultiStepDraftBackend.common_template
    edits:
      - match: call_fn(i, forward_batch)
        replacement: |
          step = __import__("copy").copy(forward_batch)
          step.seq_lens = forward_batch.seq_lens + (i + 1)
          if forward_batch.seq_lens_cpu is not None:
              step.seq_lens_cpu = forward_batch.seq_lens_cpu + (i + 1)
          call_fn(i, step)
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLAMultiStepDraftBackend.init_forward_metadata_out_graph
    edits:
      - match: |
          self.attn_backends[i].init_forward_metadata_out_graph(
              inner_fb, in_capture=in_capture
          )
        prepend: |
          inner_fb.seq_lens = _forward_batch.seq_lens
          inner_fb.seq_lens_cpu = _forward_batch.seq_lens_cpu
