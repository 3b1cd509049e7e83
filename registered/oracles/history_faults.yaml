# Faults that only a history can show, for test_history_faults.py.
faults:
  # The scheduler takes a token off every request's limit.
  low limit:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.init_req_max_new_tokens
          preamble: req.sampling_params.max_new_tokens -= 1
          edits: []

  # In a padded replay, the spare rows still name the slots of the batch before.
  stale verify padding:
    - patches:
        - target: sglang.srt.model_executor.cuda_graph_buffer_registry.GraphSlot.reset_padding
          preamble: |
            if self.name == "out_cache_loc":
                return
          edits: []

  stale draft padding:
    - patches:
        - target: sglang.srt.speculative.eagle_draft_cuda_graph_runner.EAGLEDraftCudaGraphRunner.execute
          edits:
            - match: buffers.out_cache_loc.zero_()
              replacement: buffers.out_cache_loc.clamp_(min=0)

  # The rest lie in code that SGLang runs only on a GPU.
  keys not stored:
    - patches:
        - target: sglang.srt.mem_cache.memory_pool._set_kv_buffer_impl
          edits:
            - match: |
                return store_cache(
                k.view(-1, row_dim),
              replacement: return store_cache(k.view(-1, row_dim) * 0,

  first token as bonus:
    - patches:
        - target: sglang.kernels.ops.speculative.eagle._verify_commit_outputs_kernel
          edits:
            - match: accept_index + row * INDEX_STRIDE_0 + (accepted - 1) * INDEX_STRIDE_1,
              replacement: accept_index + row * INDEX_STRIDE_0,
    - patches:
        - target: sglang.kernels.ops.speculative.eagle.fill_bonus_tokens
          edits:
            - match: bonus_token_idx = accept_stride * pid + accept_len - 1
              replacement: bonus_token_idx = accept_stride * pid

  off by one:
    - patches:
        - target: sglang.kernels.ops.speculative.eagle._prepare_draft_extend_lengths_kernel
          edits:
            - match: position = prefix + (row % WIDTH).to(tl.int32)
              append: position += 1
    - patches:
        - target: sglang.srt.speculative.eagle_utils.verify_tree_greedy_func
          edits:
            - match: from sgl_kernel import verify_tree_greedy
              append: target_predict = target_predict ^ 1

  # The other ranks would wait for it for ever.
  idle rank drafts once less:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker._draft_forward_idle
          edits:
            - match: "for i in range(self.speculative_num_steps - 1):"
              replacement: "for i in range(self.speculative_num_steps - 2):"

  idle rank never drafts:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker._draft_forward_idle
          preamble: return None, None, None, None
          edits: []
        - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker._draft_extend_for_decode
          preamble: |
            if batch.forward_mode.is_idle():
                return
          edits: []
