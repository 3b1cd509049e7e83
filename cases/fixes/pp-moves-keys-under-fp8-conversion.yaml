# Waits for the other microbatch. Converting only the slots in use would cost nothing.
patches:
  - target: sglang.srt.managers.scheduler_pp_mixin.SchedulerPPMixin._pp_spec_commit_relayed_accept
    edits:
      - match: "if get_spec().speculative_eagle_topk > 1:"
        prepend: |
          runner = self.tp_worker.model_runner
          if runner.use_mla_backend and runner.kv_cache_dtype != runner.dtype:
              self.device_module.current_stream().wait_stream(self.forward_stream)
