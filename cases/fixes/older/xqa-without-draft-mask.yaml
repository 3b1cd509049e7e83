# Gives XQA a bit-packed causal mask, and a contiguous query.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    edits:
      - match: |
          page_table = self._get_layer_page_table(layer, forward_batch)
        append: |
          draft_mask = None
          if self.is_xqa_impl:
              q, width = q.contiguous(), self.forward_metadata.max_seq_len_q
              seen = torch.arange(1, width + 1, device=q.device)[:, None]
              bits = (seen - torch.arange(0, width, 32, device=q.device)).clamp(0, 32)
              words = ((1 << bits) - 1).to(torch.int32).repeat(len(page_table), 1, 1)
              draft_mask = words.view(torch.uint16)
      - match: |
          q_len_per_req=self.forward_metadata.max_seq_len_q,
        append: |
          mask=draft_mask,
