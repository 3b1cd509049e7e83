# Gives the mixer a full row for each request, and packs its output again.
patches:
  - target: sglang.srt.layers.attention.hybrid_linear_attn_backend.Mamba2AttnBackend.forward
    edits:
      - match: intermediate_state_indices = None
        append: |
          layout = forward_batch.ragged_verify_layout if metadata.is_target_verify else None
          if layout is not None:
              rows, width = metadata.num_decodes, metadata.draft_token_num
              starts = layout.padded_to_bucket(padded_bs=rows, cap=width).qo_indptr_device.long()
              tokens = torch.arange(len(hidden_states), device=starts.device)
              owners = torch.searchsorted(starts[1:], tokens, right=True).clamp(max=rows - 1)
              packed = owners * width + (tokens - starts[owners]).clamp(max=width - 1)
              full = starts[:rows, None] + torch.arange(width, device=starts.device)
              hidden_states = hidden_states[full.flatten().clamp(max=len(tokens) - 1)]
      - match: return mixer_out
        prepend: |
          if layout is not None:
              mixer_out = mixer_out[packed]
