# Where no chunk metadata was built on the host, builds it on the device: a row for each token,
# cut to its chunk.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_extend
    edits: &on_the_device
      - match: |
          kwargs = {}
        prepend: |
          width = metadata.max_seq_len_q
          uncut = self.has_local_attention and layer.use_irope and not (use_local_attn or use_cascade_attn)
          ragged = getattr(forward_batch, "ragged_verify_layout", None) is not None
          if uncut and forward_batch.spec_info is not None and (ragged or len(q) == len(metadata.page_table) * width):
              from dataclasses import replace
              from types import SimpleNamespace

              chunk = self.attention_chunk_size
              table = metadata.page_table if metadata.swa_page_table is None else metadata.swa_page_table
              behind = torch.arange(1 - width, 1, device=q.device)
              ends = (metadata.cache_seqlens_int32[:, None] + behind).flatten().clamp(min=1)
              tokens = torch.arange(len(q), device=q.device)
              rows = tokens // width
              if ragged:
                  stops = metadata.cu_seqlens_q[1:]
                  rows = torch.searchsorted(stops, tokens, right=True).clamp(max=len(table) - 1)
                  ends = (metadata.cache_seqlens_int32[rows] + tokens + 1 - stops[rows]).clamp(min=1)
              starts = (ends - 1) // chunk * chunk
              pages = torch.arange(min(chunk // self.page_size, table.shape[1]), device=q.device)
              columns = ((starts // self.page_size)[:, None] + pages).clamp(max=table.shape[1] - 1)
              local_attn_metadata = SimpleNamespace(
                  local_query_start_loc=torch.arange(len(q) + 1, dtype=torch.int32, device=q.device),
                  local_seqused_k=(ends - starts).int(),
                  local_block_table=table[rows[:, None], columns],
                  local_max_query_len=1,
                  local_max_seq_len=chunk,
              )
              metadata = replace(metadata, local_attn_metadata=local_attn_metadata)
              use_local_attn = True
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits: *on_the_device
