# Chooses the tile by the larger head size. Apply it with fa4-small-key-tile.
patches:
  - target: sglang.kernels.ops.attention.flash_attn.cute.interface._tile_size_fwd_sm90
    preamble: head_dim = max(head_dim, head_dim_v)
    edits: []
