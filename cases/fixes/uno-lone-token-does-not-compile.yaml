# With no draft to reject, samples from the target.
patches:
  - target: sglang.srt.speculative.uno_utils._run_dense_rejection
    edits:
      - match: accept_uniforms = torch.rand(
        prepend: |
          if forward_width == 1:
              bonus = _sample_from_dense_probs(target_probs)[:, 0].to(candidates.dtype)
              return torch.zeros_like(bonus, dtype=torch.int32), bonus
