# Takes the SWA pool's own table of pages, which the replay has just filled.
patches:
  - target: sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend._maybe_update_local_attn_metadata_for_replay
    edits:
      - match: |
          cu_seqlens_q_np = cu_seqlens_q.cpu().numpy()
        prepend: |
          if self.use_sliding_window_kv_pool:
              sliced_page_table = metadata.swa_page_table[:bs, :max_seq_len]
