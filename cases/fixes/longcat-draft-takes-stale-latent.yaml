# Declares the draft's attention as the target's is declared.
patches:
  - target: sglang.srt.models.longcat_flash_nextn.LongcatFlashDenseDecoderLayer.__init__
    edits:
      - match: (declare_attn(), self.input_layernorm),
        replacement: |
          (
              declare_attn(),
              self.input_layernorm,
              {"qkv_latent_func": self.self_attn.prepare_qkv_latent},
          ),
