# Each rank keeps the whole projection, since the ranks of DP attention have different rows.
patches:
  - target: sglang.srt.models.mistral_large_3_eagle.MistralLarge3EagleModel.__init__
    edits:
      - match: self.fc = RowParallelLinear(
        replacement: |
          from sglang.srt.layers.linear import ReplicatedLinear

          self.fc = ReplicatedLinear(
      - match: input_is_parallel=False,
        replacement: skip_bias_add=False,
