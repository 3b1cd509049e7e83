# Gives text its positions on all three axes. A request with an image also needs its offset.
patches:
  - target: sglang.srt.speculative.uno_worker_v2.UnoWorkerV2._make_forward_batch
    edits:
      - match: self.model_runner.runner_ids.bind_own_plan(forward_batch)
        prepend: |
          if self.model_runner.model_config.model_is_mrope:
              forward_batch.mrope_positions = positions.to(torch.int64).unsqueeze(0).repeat(3, 1)
