# Builds the chunk metadata inside the graph, once for each pass: a row for each token, cut to its
# chunk. Trees are left to the fix of chunk-in-trees.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata_in_graph
    edits:
      - match: |
          # Single-CG has no Python between steps, so one capturable kernel updates
          # the persistent metadata.
          if not forward_batch.forward_mode.is_draft_extend_v2():
              return
          if self.runner_ids.is_translating:
              # The draft-extend runners record this call unconditionally; a
              # translating backend rebuilds these tables out of graph, and a
              # captured req_to_token gather would overwrite them with virtual ids.
              return
          bs = forward_batch.batch_size
          metadata = self.draft_extend_metadata[bs]
          mapping = self._in_graph_full_to_swa_index_mapping()
          draft_extend_set_metadata(
              cache_seqlens_int32=metadata.cache_seqlens_int32,
              cu_seqlens_k=metadata.cu_seqlens_k,
              cu_seqlens_q=metadata.cu_seqlens_q,
              page_table=metadata.page_table,
              req_to_token=self.req_to_token,
              req_pool_indices=forward_batch.req_pool_indices[:bs],
              seq_lens=forward_batch.seq_lens[:bs],
              extend_seq_lens=forward_batch.extend_seq_lens[:bs],
              page_size=self.page_size,
              full_to_swa_index_mapping=mapping,
              swa_page_table=metadata.swa_page_table if mapping is not None else None,
              out_cache_loc=(
                  forward_batch.out_cache_loc if mapping is not None else None
              ),
              swa_out_cache_loc=(
                  metadata.swa_out_cache_loc if mapping is not None else None
              ),
          )
        replacement: |
          mode = forward_batch.forward_mode
          # Single-CG has no Python between steps, so one capturable kernel updates
          # the persistent metadata.
          # The draft-extend runners record this call unconditionally; a
          # translating backend rebuilds these tables out of graph, and a
          # captured req_to_token gather would overwrite them with virtual ids.
          if mode.is_draft_extend_v2() and not self.runner_ids.is_translating:
              bs = forward_batch.batch_size
              metadata = self.draft_extend_metadata[bs]
              mapping = self._in_graph_full_to_swa_index_mapping()
              draft_extend_set_metadata(
                  cache_seqlens_int32=metadata.cache_seqlens_int32,
                  cu_seqlens_k=metadata.cu_seqlens_k,
                  cu_seqlens_q=metadata.cu_seqlens_q,
                  page_table=metadata.page_table,
                  req_to_token=self.req_to_token,
                  req_pool_indices=forward_batch.req_pool_indices[:bs],
                  seq_lens=forward_batch.seq_lens[:bs],
                  extend_seq_lens=forward_batch.extend_seq_lens[:bs],
                  page_size=self.page_size,
                  full_to_swa_index_mapping=mapping,
                  swa_page_table=metadata.swa_page_table if mapping is not None else None,
                  out_cache_loc=(
                      forward_batch.out_cache_loc if mapping is not None else None
                  ),
                  swa_out_cache_loc=(
                      metadata.swa_out_cache_loc if mapping is not None else None
                  ),
              )

          # Plain decode refills its local attention metadata before each replay.
          if self.local_attn_builder is None or forward_batch.spec_info is None:
              return
          is_chain = self.topk <= 1 and (mode.is_decode() or mode.is_target_verify())
          if not (is_chain or mode.is_draft_extend_v2()):
              return
          # One virtual batch per query token, cut to its chunk, keeps shapes static.
          metadata = self.forward_metadata
          chunk_size = self.attention_chunk_size
          table = (
              metadata.swa_page_table
              if self.use_sliding_window_kv_pool
              else metadata.page_table
          )
          cu_seqlens_q = torch.arange(
              forward_batch.positions.numel() + 1, dtype=torch.int32, device=self.device
          )
          # Padding tokens past the last request count as its last token.
          query_ends = metadata.cu_seqlens_q[1:]
          rows = torch.searchsorted(query_ends, cu_seqlens_q[1:])
          rows = rows.clamp(max=query_ends.shape[0] - 1)
          tokens_after = (query_ends[rows] - cu_seqlens_q[1:]).clamp(min=0)
          seq_lens = (metadata.cache_seqlens_int32[rows] - tokens_after).clamp(min=1)
          chunk_starts = (seq_lens - 1) // chunk_size * chunk_size
          num_pages = min(chunk_size // self.page_size, table.shape[1])
          pages = torch.arange(num_pages, device=self.device)
          pages = pages + (chunk_starts // self.page_size)[:, None]
          metadata.local_attn_metadata = LocalAttentionMetadata(
              local_query_start_loc=cu_seqlens_q,
              local_seqused_k=seq_lens - chunk_starts,
              local_block_table=table[rows[:, None], pages.clamp(max=table.shape[1] - 1)],
              local_max_query_len=1,
              local_max_seq_len=chunk_size,
          )
