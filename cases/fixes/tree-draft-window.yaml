# On a window layer, joins each branch's prefix and own pages into one row, and runs one pass.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode
    edits:
      - match: |
          causal = True
        prepend: |
          if use_cascade_attn and is_swa_layer:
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
