# Lets a full prefill graph build the chunk metadata that the speculative graphs' fix builds.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.init_forward_metadata_in_graph
    edits:
      - match: "if self.local_attn_builder is None or forward_batch.spec_info is None:"
        replacement: |
          is_prefill = self.forward_metadata is self.full_cg_prefill_metadata
          if self.local_attn_builder is None or not (is_prefill or forward_batch.spec_info):
      - match: "if not (is_chain or mode.is_draft_extend_v2()):"
        replacement: "if not (is_prefill or is_chain or mode.is_draft_extend_v2()):"
