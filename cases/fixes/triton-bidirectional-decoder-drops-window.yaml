# Only a diffusion block sees all of itself on a window layer.
patches:
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_extend
    edits:
      - match: |
          -1 if bidirectional_extend else layer.sliding_window_size
        replacement: |
          -1
          if bidirectional_extend and forward_batch.forward_mode.is_dllm_extend()
          else layer.sliding_window_size
