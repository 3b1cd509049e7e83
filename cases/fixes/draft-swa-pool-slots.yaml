# Translates each step's own slots when it runs. A tree's table holds pages, so FlashAttention
# translates it by each page's first slot.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
    edits:
      - match: |
          if self.use_sliding_window_kv_pool and out_cache_loc is not None:
        replacement: |
          drafting = forward_mode.is_decode() and spec_info is not None
          if self.use_sliding_window_kv_pool and out_cache_loc is not None and not drafting:
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.init_forward_metadata_out_graph
    edits:
      - match: |
          if self.use_sliding_window_kv_pool and forward_batch.out_cache_loc is not None:
        replacement: |
          drafting = forward_mode.is_decode() and spec_info is not None
          if self.use_sliding_window_kv_pool and forward_batch.out_cache_loc is not None and not drafting:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    preamble: &own_slots |
      swa_slots = self.forward_metadata.swa_out_cache_loc
      if self.use_sliding_window_kv_pool and forward_batch.spec_info is not None:
          swa_slots = self.token_to_kv_pool.translate_loc_from_full_to_swa(forward_batch.out_cache_loc)
    edits:
      - &written_there
        match: |
          KVWriteLoc(cache_loc, self.forward_metadata.swa_out_cache_loc),
        replacement: |
          KVWriteLoc(cache_loc, swa_slots),
      - match: |
          self.token_to_kv_pool.translate_loc_from_full_to_swa(
              metadata.page_table
          ).to(torch.int32)
        replacement: |
          self.token_to_kv_pool.translate_loc_from_full_to_swa(
              metadata.page_table * self.page_size
          ).to(torch.int32)
          // self.page_size
  - target: sglang.srt.layers.attention.flashinfer_backend.FlashInferAttnBackend.forward_decode
    preamble: *own_slots
    edits: [*written_there]
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_decode
    preamble: *own_slots
    edits: [*written_there]
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_decode
    preamble: *own_slots
    edits:
      - match: |
          if save_kv_cache:
        prepend: |
          self.forward_metadata.swa_out_cache_loc = swa_slots
