# As in EAGLE's worker, the plan stream first waits for all that the verify has launched.
patches:
  - target: sglang.srt.speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker._draft_extend_for_decode
    edits:
      - match: "with self.plan_stream_ctx:"
        prepend: |
          if self.plan_stream:
              self.plan_stream.wait_stream(
                  torch.get_device_module(self.device).current_stream()
              )
