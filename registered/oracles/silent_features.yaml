# Each leaves the flags and the answers as they were, and a feature off. For test_silent_features.py.
faults:
  overlap:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.should_process_last_batch_early
          preamble: return last_batch is not None
          edits: []

  prefill_chunk:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.init_chunked_prefill
          edits:
            - match: self.chunked_prefill_size = get_schedule().chunked_prefill_size
              replacement: self.chunked_prefill_size = None

  the radix cache:
    - patches:
        - target: sglang.srt.mem_cache.unified_radix_cache.UnifiedRadixCache.match_prefix
          preamble: |
            if __import__("sys")._getframe(1).f_code.co_name == "match_kv_cache":
                return self.tree_core.empty_match_result
          edits: []

  adaptive:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EAGLEWorkerV2.on_verify_complete_cpu
          preamble: return
          edits: []

  token_map:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.init_token_map
          preamble: |
            self.hot_token_id = None
            return
          edits: []

  deterministic:
    - patches:
        - target: sglang.srt.model_executor.model_runner.ModelRunner.maybe_enable_batch_invariant_mode
          preamble: return
          edits: []

  mega_runtime:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EAGLEWorkerV2._init_post_verify_graphs
          preamble: return
          edits: []

  prefill_read_first:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.should_process_last_batch_early
          edits:
            - match: "if envs.SGLANG_DISABLE_OVERLAP_AFTER_PREFILL.get():"
              replacement: "if False:"

  ragged:
    - patches:
        - target: sglang.srt.speculative.dflash_worker_v2.DFlashWorkerV2.forward_batch_generation
          edits:
            - match: cap_lens=None if layout is None else layout.verify_lens.to(torch.int32),
              replacement: cap_lens=None,
