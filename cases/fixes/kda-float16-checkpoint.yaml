# Casts the window to the pool's type, as GDN does.
patches:
  - target: sglang.srt.layers.attention.linear.kda_backend.KDAAttnBackend.forward_extend
    edits:
      - match: "] = mixed_qkv[self.forward_metadata.track_conv_indices]"
        replacement: "] = mixed_qkv[self.forward_metadata.track_conv_indices].to(mamba_cache_params.conv[0].dtype)"
