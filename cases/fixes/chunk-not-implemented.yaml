# Covers trtllm_mha's decode only: cuts each row to its chunk. The other paths need the same, or
# the server should refuse these backends for Llama 4.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.__init__
    edits:
      - match: |
          self.hidden_size = config.hidden_size
        append: |
          self.attention_chunk_size = model_runner.attention_chunk_size
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_decode
    edits:
      - match: |
          page_table = self._get_layer_page_table(layer, forward_batch)
        append: |
          ends = self.forward_metadata.cache_seqlens_int32
          if self.attention_chunk_size and layer.use_irope:
              starts = (ends - 1) // self.attention_chunk_size * self.attention_chunk_size
              pages = torch.arange(self.attention_chunk_size // self.page_size, device=q.device)
              columns = ((starts // self.page_size)[:, None] + pages).clamp(max=page_table.shape[1] - 1)
              page_table, ends = page_table.gather(1, columns), ends - starts
      - match: |
          seq_lens=self.forward_metadata.cache_seqlens_int32,
        replacement: |
          seq_lens=ends,
