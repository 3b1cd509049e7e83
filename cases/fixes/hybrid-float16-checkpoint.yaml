# Casts the window to the pool's type.
patches:
  - target: sglang.srt.layers.attention.linear.gdn_backend.GDNAttnBackend.forward_extend
    edits:
      - match: "conv_states[forward_metadata.conv_states_mask_indices] = ("
        prepend: mixed_qkv_to_track = mixed_qkv_to_track.to(conv_states.dtype)
  - target: sglang.srt.layers.attention.mamba.mamba.MambaMixer2.forward
    edits:
      - match: conv_state[metadata.conv_states_mask_indices] = x_to_track
        prepend: x_to_track = x_to_track.to(conv_state.dtype)
