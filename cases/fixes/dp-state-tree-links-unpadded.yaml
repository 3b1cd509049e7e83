# Gives each padded row a tree without links.
patches:
  - target: sglang.srt.layers.attention.hybrid_linear_attn_backend.MambaAttnBackendBase._forward_metadata
    edits:
      - match: retrieve_parent_token = torch.empty_like(retrieve_next_token)
        replacement: |
          rows = (0, 0, 0, bs - len(retrieve_next_token))
          retrieve_next_token = torch.nn.functional.pad(retrieve_next_token, rows, value=-1)
          retrieve_next_sibling = torch.nn.functional.pad(retrieve_next_sibling, rows, value=-1)
          retrieve_parent_token = torch.zeros_like(retrieve_next_token)
