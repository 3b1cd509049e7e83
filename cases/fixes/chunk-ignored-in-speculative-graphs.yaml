# Where no chunk metadata was built on the host, builds it on the device: a row for each token,
# cut to its chunk.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits:
      - match: |
          kwargs = {}
        prepend: |
          fixed_width = len(q) == forward_batch.batch_size * metadata.max_seq_len_q
          if self.has_local_attention and layer.use_irope and fixed_width and not (use_local_attn or use_cascade_attn):
              width = metadata.max_seq_len_q
              behind = torch.arange(1 - width, 1, device=q.device)
              ends = (metadata.cache_seqlens_int32[:, None] + behind).flatten().clamp(min=1)
              table = metadata.page_table.repeat_interleave(width, 0)
              starts = (ends - 1) // self.attention_chunk_size * self.attention_chunk_size
              pages = torch.arange(self.attention_chunk_size // self.page_size, device=q.device)
              columns = ((starts // self.page_size)[:, None] + pages).clamp(max=table.shape[1] - 1)
              local_attn_metadata = FlashAttentionMetadata.LocalAttentionMetadata(
                  local_query_start_loc=torch.arange(len(q) + 1, dtype=torch.int32, device=q.device),
                  local_seqused_k=(ends - starts).int(),
                  local_block_table=table.gather(1, columns),
                  local_max_query_len=1,
              )
              use_local_attn = True
              metadata = FlashAttentionMetadata(local_attn_metadata=local_attn_metadata)
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          window_size = (layer.sliding_window_size, 0) if is_swa_layer else (-1, -1)
        append: |
          if self.has_local_attention and layer.use_irope and not (use_local_attn or use_cascade_attn):
              table, ends = metadata.page_table, metadata.cache_seqlens_int32
              starts = (ends - 1) // self.attention_chunk_size * self.attention_chunk_size
              pages = torch.arange(self.attention_chunk_size // self.page_size, device=q.device)
              columns = ((starts // self.page_size)[:, None] + pages).clamp(max=table.shape[1] - 1)
              local_attn_metadata = FlashAttentionMetadata.LocalAttentionMetadata(
                  local_query_start_loc=torch.arange(len(q) + 1, dtype=torch.int32, device=q.device),
                  local_seqused_k=(ends - starts).int(),
                  local_block_table=table.gather(1, columns),
                  local_max_query_len=1,
              )
              use_local_attn = True
