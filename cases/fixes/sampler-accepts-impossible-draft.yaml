# Keeps the coins above 0. The real remedy is for the kernel to pass over a token with no mass.
patches:
  - target: sglang.srt.speculative.eagle_utils.eagle_sample
    edits:
      - match: |
          sampling_fn = (
        prepend: |
          coins = coins.clamp_min(torch.finfo(coins.dtype).tiny)
