# Adds the front rows to the width of a draft extend, in both plans and in the call.
patches:
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend.init_forward_metadata
    edits:
      - match: window = self.num_draft_tokens
        append: window += getattr(forward_batch.spec_info, "num_front_tokens", 0)
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend.forward_extend
    edits:
      - match: q_3d = q.view(-1, layer.tp_q_head_num, layer.head_dim)
        prepend: window += getattr(forward_batch.spec_info, "num_front_tokens", 0)
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend.init_forward_metadata_out_graph
    edits:
      - match: forward_mode=forward_mode,
        append: front=getattr(forward_batch.spec_info, "num_front_tokens", 0),
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend._apply_decode_target_verify_metadata
    edits:
      - match: 'forward_mode: ForwardMode,'
        append: 'front: int = 0,'
      - match: q_head_mult * self.num_q_heads,
        replacement: (q_head_mult + front) * self.num_q_heads,
