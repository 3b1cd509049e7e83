# Rounds the draft's probabilities back into range.
patches:
  - target: sglang.srt.speculative.uno_utils._run_dense_rejection
    edits:
      - match: draft_probs=draft_distribution.probs,
        replacement: draft_probs=draft_distribution.probs.clamp(max=1),
