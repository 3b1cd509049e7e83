# Gathers the whole prefix, and folds the window into the tree mask. The two wrappers then need a mask
# buffer each.
patches:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferIndicesUpdaterPrefill.update_sliding_window
    edits:
      - match: |
          use_sliding_window_kv_pool = (
        prepend: |
          if spec_info is not None and spec_info.is_verify_input() and spec_info.custom_mask is not None:
              paged_kernel_lens, paged_kernel_lens_sum = seq_lens, seq_lens_sum
              has_tree = spec_info.positions is not None and len(spec_info.positions)
              if wrapper_id == 0 and has_tree:
                  tree_mask, width, blocks = spec_info.custom_mask, spec_info.draft_token_num, []
                  for nodes, n in zip(spec_info.positions.view(-1, width), seq_lens.tolist()):
                      keys = torch.cat([torch.arange(n, device=nodes.device), nodes])
                      blocks.append((nodes[:, None] - keys <= sliding_window_size).flatten())
                  near = torch.cat(blocks)
                  spec_info.custom_mask = tree_mask[: len(near)] & near
              elif has_tree:
                  spec_info.custom_mask = tree_mask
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
