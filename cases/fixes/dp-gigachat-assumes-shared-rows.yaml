# Skips the recurrent layer on an idle rank, and divides the embeddings within each attention group.
patches:
  - target: sglang.srt.models.gigachat35.GigaChat35DecoderLayer.forward
    edits:
      - match: "if self.use_linear_attn:"
        replacement: |
          if self.use_linear_attn and forward_batch.forward_mode.is_idle():
              pass
          elif self.use_linear_attn:
  - target: sglang.srt.models.gigachat4.GigaChat4DecoderLayer.forward
    edits:
      - match: "if self.use_linear_attn:"
        replacement: |
          if self.use_linear_attn and forward_batch.forward_mode.is_idle():
              pass
          elif self.use_linear_attn:
  - target: sglang.srt.models.gigachat35.GigaChat35Model.__init__
    preamble: from sglang.srt.layers.vocab_parallel_embedding import get_embedding_tp_kwargs
    edits:
      - match: prefix=add_prefix("embed_tokens", prefix),
        append: "**get_embedding_tp_kwargs(),"
  - target: sglang.srt.models.gigachat35_mtp.GigaChat35ModelNextN.__init__
    preamble: from sglang.srt.layers.vocab_parallel_embedding import get_embedding_tp_kwargs
    edits:
      - match: prefix=add_prefix("embed_tokens", prefix),
        append: "**get_embedding_tp_kwargs(),"
