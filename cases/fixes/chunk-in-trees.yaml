# On a chunked layer, gives each node or branch a row of its own, cut to its chunk.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          kwargs = {}
        prepend: |
          if use_cascade_attn and self.has_local_attention and layer.use_irope:
              nodes, use_cascade_attn = metadata.swa_spec_metadata, False
              starts = (nodes.cache_seqlens_int32 - 1) // self.attention_chunk_size * self.attention_chunk_size
              pages = torch.arange(self.attention_chunk_size // self.page_size, device=q.device)
              columns = ((starts // self.page_size)[:, None] + pages).clamp(0, nodes.page_table.shape[1] - 1)
              local_attn_metadata = FlashAttentionMetadata.LocalAttentionMetadata(
                  local_query_start_loc=torch.arange(len(q) + 1, dtype=torch.int32, device=q.device),
                  local_seqused_k=(nodes.cache_seqlens_int32 - starts).int(),
                  local_block_table=nodes.page_table.gather(1, columns),
                  local_max_query_len=1,
              )
              use_local_attn = True
              metadata = FlashAttentionMetadata(local_attn_metadata=local_attn_metadata)
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          window_size = (layer.sliding_window_size, 0) if is_swa_layer else (-1, -1)
        append: |
          if use_cascade_attn and self.has_local_attention and layer.use_irope:
              suffix = self.forward_metadata_spec_decode_expand
              front = metadata.cache_seqlens_int32.repeat_interleave(self.topk)
              width = suffix.page_table.shape[1]
              table = torch.nn.functional.pad(metadata.page_table.repeat_interleave(self.topk, 0), (0, width))
              columns = (front // self.page_size)[:, None] + torch.arange(width, device=q.device)
              metadata = FlashAttentionMetadata(
                  page_table=table.scatter_(1, columns, suffix.page_table),
                  cache_seqlens_int32=front + suffix.cache_seqlens_int32,
                  cu_seqlens_q=suffix.cu_seqlens_q,
              )
              use_cascade_attn = False
              table, ends = metadata.page_table, metadata.cache_seqlens_int32
              starts = (ends - 1) // self.attention_chunk_size * self.attention_chunk_size
              pages = torch.arange(self.attention_chunk_size // self.page_size, device=q.device)
              columns = ((starts // self.page_size)[:, None] + pages).clamp(0, table.shape[1] - 1)
              local_attn_metadata = FlashAttentionMetadata.LocalAttentionMetadata(
                  local_query_start_loc=torch.arange(len(q) + 1, dtype=torch.int32, device=q.device),
                  local_seqused_k=(ends - starts).int(),
                  local_block_table=table.gather(1, columns),
                  local_max_query_len=1,
              )
              use_local_attn = True
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._maybe_init_local_attn_metadata
    preamble: |
      if self.topk > 1 and forwardbatch.spec_info is not None and forwardbatch.forward_mode.is_decode():
          return
    edits: []
