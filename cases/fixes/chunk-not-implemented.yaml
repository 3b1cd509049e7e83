# trtllm_mha runs a chunked layer on rows that are each cut to one chunk. Triton's decode gathers the
# last chunk, and its extend kernel is told each query's first key.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.__init__
    preamble: &chunk_size |
      chunked = model_runner.model_config.is_local_attention_model
      self.attention_chunk_size = model_runner.attention_chunk_size if chunked else None
    edits: []
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    preamble: &in_chunks |
      if self.attention_chunk_size and layer.use_irope and not kwargs.pop("in_chunks", False):
          from copy import copy

          chunk, whole, mode = self.attention_chunk_size, self.forward_metadata, forward_batch.forward_mode
          prefills = not (mode.is_decode() or mode.is_target_verify() or mode.is_draft_extend_v2())
          stops = torch.arange(1, len(q) + 1, device=q.device)
          if prefills:
              owners = torch.searchsorted(whole.cu_seqlens_q[1:], stops)
              behind = whole.cu_seqlens_q[owners + 1] - stops
          else:
              owners, behind = (stops - 1) // whole.max_seq_len_q, -stops % whole.max_seq_len_q
          ends = (whole.cache_seqlens_int32[owners] - behind).clamp(min=1)
          if prefills:  # The tokens of one chunk share a row. In a graph each has its own.
              last = (ends % chunk == 0) | (behind == 0)
              stops, owners, ends = stops[last], owners[last], ends[last]
          starts = (ends - 1) // chunk * chunk
          table = self._get_layer_page_table(layer, forward_batch)
          pages = torch.arange(table.shape[1], device=q.device)
          columns = ((starts // self.page_size)[:, None] + pages).clamp(max=table.shape[1] - 1)
          self.forward_metadata = TRTLLMMHAMetadata(
              cache_seqlens_int32=(ends - starts).int(),
              max_seq_len_q=min(chunk, whole.max_seq_len_q) if prefills else 1,
              cu_seqlens_q=torch.nn.functional.pad(stops, (1, 0)).int(),
              cu_seqlens_k=torch.nn.functional.pad((ends - starts).cumsum(0), (1, 0)).int(),
              page_table=table[owners[:, None], columns],
              swa_out_cache_loc=whole.swa_out_cache_loc,
          )
          rows = copy(forward_batch)
          rows.batch_size = len(ends)
          forward = self.forward_decode if mode.is_decode() else self.forward_extend
          try:
              return forward(q, k, v, layer, rows, save_kv_cache, in_chunks=True, **kwargs)
          finally:
              self.forward_metadata = whole
    edits: []
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_decode
    preamble: *in_chunks
    edits: []
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.__init__
    preamble: *chunk_size
    edits: []
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_decode
    edits:
      - match: |
          if layer.k_scale is not None and layer.v_scale is not None:
        prepend: |
          if self.attention_chunk_size and layer.use_irope:
              buffer = getattr(self, "cuda_graph_kv_indices", None)
              if buffer is not None and buffer.data_ptr() == kv_indices.data_ptr():
                  kv_indices = buffer  # A captured draft step was given only the buffer's start.
              chunk, whole = self.attention_chunk_size, kv_indptr[: len(q) + 1]
              lengths = whole.diff() - (whole.diff() - 1).clamp(min=0) // chunk * chunk
              kv_indptr = torch.nn.functional.pad(lengths.cumsum(0, dtype=whole.dtype), (1, 0))
              at = torch.arange(min(len(q) * chunk, len(kv_indices)), device=q.device)
              row = torch.searchsorted(kv_indptr[1:], at, right=True).clamp(max=len(q) - 1)
              kv_indices = kv_indices[(at + (whole - kv_indptr)[row + 1]).clamp(max=len(kv_indices) - 1)]
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend.forward_extend
    edits:
      - match: |
          if layer.k_scale is not None and layer.v_scale is not None:
        prepend: |
          if self.attention_chunk_size and layer.use_irope:
              positions = forward_batch.positions[: len(q)]
              first_keys = positions // self.attention_chunk_size * self.attention_chunk_size
              sliding_window_size, window_kv_offsets = -2, first_keys
              self.use_verify_splitkv = self.use_verify_shared_kv = False  # They know no chunks.
  - target: sglang.kernels.ops.attention.extend_attention._fwd_kernel
    edits:
      - match: |
          mask_d = offs_d < Lq
        prepend: |
          if SLIDING_WINDOW_SIZE == -2:  # A chunked layer: the offsets are each query's first key.
              queries = cur_seq_extend_start_idx + cur_block_m * BLOCK_M + offs_m
              first_key = tl.load(window_kv_offset_ptr + queries, mask=mask_m, other=0)
      - match: |
          if USE_CUSTOM_MASK and not SKIP_PREFIX_CUSTOM_MASK:
        prepend: |
          if SLIDING_WINDOW_SIZE == -2:
              final_mask &= start_n + tl.arange(0, mask_n.shape[0])[None, :] >= first_key[:, None]
      - match: |
          mask_n = (start_n + offs_n) < cur_block_m_end

          final_mask = mask_m[:, None] & mask_n[None, :]
        append: |
          if SLIDING_WINDOW_SIZE == -2:
              keys = window_kv_offset_ptr + cur_seq_extend_start_idx + start_n + offs_n
              final_mask &= tl.load(keys, mask=mask_n, other=0)[None, :] == first_key[:, None]
