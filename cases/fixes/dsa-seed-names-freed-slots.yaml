# Has the draft select positions, which it turns into slots when it attends. Torch's top-k takes
# any k.
patches:
  - target: sglang.srt.layers.attention.dsa_backend.DeepseekSparseAttnBackend.__init__
    edits:
      - match: self.use_fused_topk = should_use_dsa_fused_topk(seed_dsa_topk_from_draft_extend)
        append: |
          if seed_dsa_topk_from_draft_extend:
              self.use_fused_topk, self.dsa_topk_backend = False, DSATopKBackend.TORCH
