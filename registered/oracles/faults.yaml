# Plants faults in SGLang's FlashAttention backend, for test_oracles_can_fail.py.
# The size of the request pool selects one, so that a single worker serves them all.
faults:
  switch:
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.__init__
          preamble: self.fault = model_runner.req_to_token_pool.size
          edits: []

  metadata:
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata
          edits:
            - match: self.forward_metadata = metadata
              prepend: |
                lengths = metadata.cache_seqlens_int32
                table = metadata.page_table = torch.nn.functional.pad(metadata.page_table, (0, 1))
                metadata.scheduler_metadata = None
                end = int(lengths[0])
                at = int(table[0, 0]) % end  # Slots are shuffled, so this varies with the seed.
                foreign = table[-1, at % int(lengths[-1])]
                if self.fault == 3:
                    table[0, at] = table[0, end - 1]
                    lengths[0] -= 1
                if self.fault in (4, 5):
                    table[0, end] = foreign if self.fault == 4 else table[0, at]
                    lengths[0] += 1
                if self.fault == 6:
                    table[0, at] = foreign
                if self.fault == 7:
                    table[0, at] = 1
                if self.fault == 8:
                    lengths[0] = table.shape[1] + 1
                if self.fault == 9:
                    table[0, at] = 1 << 20
                if self.fault == 10:
                    small = torch.zeros(4, dtype=torch.int32, device=device)
                    small.as_strided((5,), (1,)).fill_(7)
                if self.fault == 11:
                    self.req_to_token[0, 0] = 5

  decode:
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
          preamble: &decode |
            keys, values = self.token_to_kv_pool.get_kv_buffer(layer.layer_id)
            save_kv_cache = self.fault != 12
            if self.fault == 13:
                values[1] = 0
            if self.fault == 14:
                keys[self.req_to_token[forward_batch.req_pool_indices[0], 0]] = 0
            if self.fault == 15:
                k = k * 2
            if self.fault == 16:
                layer.scaling *= 1.02
            if self.fault == 19 and not q.any():
                lost = self.req_to_token[forward_batch.req_pool_indices[0], 1000]
                mark = values[lost, -1].clone()
                values[lost, -1] = 0
          edits:
            - match: o = o.view(-1, layer.tp_q_head_num * layer.v_head_dim)
              prepend: &restore |
                if self.fault == 19 and not q.any():
                    values[lost, -1] = mark
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
          preamble: *decode
          edits:
            - match: return o.view(-1, layer.tp_q_head_num * layer.v_head_dim)
              prepend: *restore

  graph:
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
          edits:
            - match: prepare_tree_spec_metadata(
              prepend: |
                stale = metadata_expand.cache_seqlens_int32.clone()
                if self.fault == 17:
                    metadata_expand.cache_seqlens_int32 = stale.clone()
            - match: metadata_expand.cu_seqlens_k[1:].copy_(
              prepend: |
                if self.fault == 18:
                    metadata_expand.cache_seqlens_int32.clamp_(min=stale)
                if self.fault == 20:
                    seq_lens.add_(1)
    - patches:
        - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._apply_cuda_graph_metadata
          edits:
            - match: metadata_expand.cache_seqlens_int32.copy_(mask.sum(dim=1))
              replacement: |
                depths = mask.sum(dim=1).to(torch.int32)
                if self.fault == 17:
                    metadata_expand.cache_seqlens_int32 = depths
                elif self.fault == 18:
                    metadata_expand.cache_seqlens_int32.clamp_(min=depths)
                else:
                    metadata_expand.cache_seqlens_int32.copy_(depths)
                if self.fault == 20:
                    seq_lens.add_(1)
