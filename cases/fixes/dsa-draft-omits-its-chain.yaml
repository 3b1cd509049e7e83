# Adds the chain for every model whose steps select keys of their own.
patches:
  - target: sglang.srt.layers.attention.dsa_backend.DeepseekSparseAttnBackend.__init__
    edits:
      - match: self.has_shared_kv_consumers = bool(dsa_shared_kv_providers(hf_config))
        append: |
          if speculative_num_steps and not getattr(hf_config, "index_share_for_mtp_iteration", False):
              self.draft_decode_len = speculative_step_id + 1
