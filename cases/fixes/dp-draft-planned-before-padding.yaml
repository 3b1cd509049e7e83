# Runs a draft's attention on the real rows only, as a padded prefill's is run.
patches:
  - target: sglang.srt.layers.attention.graph_utils.padded_extend_real_tokens
    edits:
      - match: mode = forward_batch.forward_mode
        append: |
          # trtllm_mla plans again by itself, for the padded rows.
          replans = getattr(forward_batch, "decode_trtllm_mla_metadata", None) is not None
          planned = None if replans else forward_batch._original_num_tokens
          if forward_batch.forward_metadata_ready and (mode.is_decode() or mode.is_draft_extend_v2()):
              return planned if planned and planned < num_tokens else None
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend.forward_decode
    edits:
      - match: bs = forward_batch.batch_size
        replacement: bs = len(self.forward_metadata.block_kv_indices)
  - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend.forward_extend
    edits:
      - match: window = self.num_draft_tokens
        append: bs = len(self.forward_metadata.block_kv_indices)
  - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._forward_extend_unified
    edits:
      - match: bs = forward_batch.batch_size
        replacement: bs = min(forward_batch.batch_size, len(self.forward_metadata.kv_indptr) - 1)
