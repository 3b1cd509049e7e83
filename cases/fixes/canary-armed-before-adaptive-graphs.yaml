# Under adaptive speculation, arms the canaries only once every depth has its graphs.
patches:
  - target: sglang.srt.model_executor.model_runner_components.cuda_graph_setup.finalize_cuda_graph_capture
    edits:
      - match: model_runner.canary_manager.mark_init_finished()
        replacement: |
          from sglang.srt.runtime_context import get_spec

          if not get_spec().speculative_adaptive:
              model_runner.canary_manager.mark_init_finished()
  - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.init_cuda_graphs
    edits:
      - match: c.mark_init_finished()
        replacement: |
          if not get_spec().speculative_adaptive:
              c.mark_init_finished()
  - target: sglang.srt.speculative.eagle_worker_v2.EAGLEWorkerV2.init_cuda_graphs
    edits:
      - match: |
          self.adaptive_controller.init_states(
          cuda_graph_bs=(
          None
          if check_cuda_graph_backend(Phase.DECODE, Backend.DISABLED)
          else get_exec().graph.cuda_graph_bs_decode
          ),
          )
        append: |
          for runner in (self._target_worker.model_runner, self._draft_worker.draft_runner):
              if runner.canary_manager is not None:
                  runner.canary_manager.mark_init_finished()
