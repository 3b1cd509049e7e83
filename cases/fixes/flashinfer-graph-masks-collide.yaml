# Gives each wrapper a mask buffer of its own.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend._create_prefill_wrappers
    preamble: |
      if use_custom_mask and not hasattr(self, "masks_by_wrapper"):
          shared = self.cuda_graph_custom_mask
          self.masks_by_wrapper = [shared] + [shared.clone() for _ in range(1, self.num_wrappers)]
    edits:
      - match: |
          "custom_mask_buf": self.cuda_graph_custom_mask,
        replacement: |
          "custom_mask_buf": self.masks_by_wrapper[i],
