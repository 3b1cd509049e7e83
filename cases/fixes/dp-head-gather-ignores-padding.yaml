# Gathers shards of the width that they have, and cuts the padding off afterwards.
patches:
  - target: sglang.srt.layers.logits_processor.LogitsProcessor._gather_attn_tp_logits
    preamble: |
      if logits.shape[1] * self.attn_tp_size > self.vocab_size:
          shards = logits.new_empty((self.attn_tp_size, *logits.shape))
          attn_tp_all_gather_into_tensor(shards, logits)
          return shards.permute(1, 0, 2).flatten(1)[:, : self.vocab_size].contiguous()
    edits: []
