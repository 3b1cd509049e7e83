# Faults in recurrent and sparse layers, for test_layer_faults.py.
faults:
  commits the root:
    - patches:
        - target: &commit sglang.srt.layers.attention.hybrid_linear_attn_backend.HybridLinearAttnBackend.update_mamba_state_after_mtp_verify
          preamble: last_correct_step_indices = 0 * last_correct_step_indices
          edits: []

  commits the last node:
    - patches:
        - target: *commit
          preamble: last_correct_step_indices = 0 * last_correct_step_indices + 3
          edits: []

  checkpoint one token early:
    - patches:
        - target: *commit
          preamble: |
            if mamba_steps_to_track is not None:
                mamba_steps_to_track = mamba_steps_to_track - (mamba_steps_to_track > 0).int()
          edits: []

  swapped slots:
    - patches:
        - target: sglang.srt.layers.attention.hybrid_linear_attn_backend.MambaAttnBackendBase._translate_mamba_indices
          preamble: return mamba_indices.flip(0)
          edits: []

  index keys not stored:
    - patches:
        - target: sglang.srt.layers.attention.dsa.dsa_indexer.Indexer._store_index_k_cache
          preamble: return
          edits: []

  scores of the row before:
    - patches:
        - target: sglang.srt.layers.attention.dsa.dsa_indexer.Indexer._get_topk_paged
          preamble: q_fp8 = q_fp8.view(torch.uint8).roll(1, 0).view(q_fp8.dtype)
          edits: []

  plan not renewed:
    - patches:
        - target: sglang.srt.layers.attention.flashmla_backend.FlashMLABackend._apply_decode_target_verify_metadata
          edits:
            - match: 'self.cuda_graph_num_splits[: bs + 1].copy_(num_splits)'
              replacement: 'self.cuda_graph_num_splits[: bs + 1].copy_(torch.arange(bs + 1))'

  cursor stands still:
    - patches:
        - target: sglang.srt.layers.attention.hybrid_linear_attn_backend.MambaAttnBackendBase._forward_metadata
          edits:
            - match: write_pos_buf[uniq_slots] = new_vals
              replacement: pass

  fused verify never taken:
    - patches:
        - target: sglang.srt.layers.attention.linear.kda_backend.KDAAttnBackend._can_run_fused_chain_verify
          preamble: return False
          edits: []
