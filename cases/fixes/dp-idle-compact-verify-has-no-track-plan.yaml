# An idle batch has no requests, so its plan is empty.
patches:
  - target: sglang.srt.speculative.dspark_components.dspark_verify.TargetVerifyExecutor.run_idle_participation
    edits:
      - match: batch.seq_lens_sum = num_dummy_slots
        append: batch.mamba_lazy_spec_track_positions_cpu = []
