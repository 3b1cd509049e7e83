# On a chunked layer, gives each node or branch one row, of its prefix and its own tokens, and
# cuts each row to its chunk.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          use_cascade_attn = (
              forward_batch.forward_mode.is_target_verify()
              and self.topk > 1
              and not is_swa_layer
          )
        append: |
          chunked_tree = use_cascade_attn and self.has_local_attention and layer.use_irope
          if chunked_tree:
              metadata, use_cascade_attn = metadata.swa_spec_metadata, False
      - &cut_to_chunks
        match: |
          kwargs = {}
        prepend: |
          if chunked_tree:
              chunk, table = self.attention_chunk_size, metadata.page_table
              ends = metadata.cache_seqlens_int32.clamp(min=1)
              starts = (ends - 1) // chunk * chunk
              pages = torch.arange(min(chunk // self.page_size, table.shape[1]), device=q.device)
              columns = ((starts // self.page_size)[:, None] + pages).clamp(max=table.shape[1] - 1)
              local_attn_metadata = metadata.local_attn_metadata = LocalAttentionMetadata(
                  local_query_start_loc=metadata.cu_seqlens_q,
                  local_seqused_k=(ends - starts).int(),
                  local_block_table=table.gather(1, columns),
                  local_max_query_len=1,
                  local_max_seq_len=chunk,
              )
              use_local_attn = True
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          use_cascade_attn = forward_batch.spec_info is not None and self.topk > 1
        append: |
          chunked_tree = use_cascade_attn and self.has_local_attention and layer.use_irope
          if chunked_tree:
              prefix, suffix = self.forward_metadata, self.forward_metadata_spec_decode_expand
              front = prefix.cache_seqlens_int32.repeat_interleave(self.topk)
              own = suffix.page_table.shape[1]
              table = torch.nn.functional.pad(prefix.page_table.repeat_interleave(self.topk, 0), (0, own))
              columns = (front // self.page_size)[:, None] + torch.arange(own, device=q.device)
              table.scatter_(1, columns, suffix.page_table)
              if self.use_sliding_window_kv_pool:
                  slots = self.token_to_kv_pool.translate_loc_from_full_to_swa(table * self.page_size)
                  table = (slots // self.page_size).int()
              metadata = FlashAttentionMetadata(
                  page_table=table,
                  cache_seqlens_int32=front + suffix.cache_seqlens_int32,
                  cu_seqlens_q=suffix.cu_seqlens_q,
              )
              use_cascade_attn = False
      - *cut_to_chunks
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
    edits:
      - match: |
          # TODO: we need to test this part for llama 4 eagle case
          self._maybe_init_local_attn_metadata(metadata, device)
        replacement: |
          if forward_batch.spec_info is None or self.topk <= 1:
              self._maybe_init_local_attn_metadata(metadata, device)
