# Faults that only a history can show, for test_history_faults.py.
faults:
  # The scheduler takes a token off every request's limit.
  low limit:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.init_req_max_new_tokens
          preamble: req.sampling_params.max_new_tokens -= 1
          edits: []

  minimum dropped:
    - patches:
        - target: sglang.srt.managers.scheduler.Scheduler.init_req_max_new_tokens
          preamble: req.sampling_params.min_new_tokens = 0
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

  # The compiled tree kernels refuse these, and their Triton versions would not.
  narrow lengths for the tree:
    - patches:
        - target: sglang.srt.speculative.eagle_utils.build_tree_kernel_efficient
          preamble: seq_lens = seq_lens.int()
          edits: []

  narrow candidates:
    - patches:
        - target: sglang.kernels.ops.speculative.spec_tree.verify_tree_greedy_func
          preamble: candidates = candidates.int()
          edits: []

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

  # The draft's graph is captured after the target's, whose temporaries may lie on its outputs.
  distribution left in the pool:
    - patches:
        - target: sglang.srt.speculative.eagle_worker_v2.EagleDraftWorker.draft
          edits:
            - match: draft_probs = draft_probs.clone()
              replacement: pass

  stale distribution:
    - patches:
        - target: sglang.srt.speculative.eagle_draft_cuda_graph_runner.EAGLEDraftCudaGraphRunner.execute
          edits:
            - match: buffers.draft_probs[:raw_bs].copy_(forward_batch.spec_info.draft_probs)
              replacement: pass

  one result buffer:
    - patches:
        - target: sglang.srt.speculative.dflash_worker_v2.DFlashWorkerV2._next_accept_bonus_buffers
          preamble: self._accept_bonus_buffer_slot = 0
          edits: []

  rows left out of the gather:
    - patches:
        - target: sglang.srt.layers.dp_attention.get_dp_local_info
          edits:
            - match: local_num_tokens = forward_batch.global_num_tokens_gpu[dp_rank]
              append: local_num_tokens = (local_num_tokens - 1).clamp(min=0)

  rows left out of the routing:
    - patches:
        - target: sglang.srt.model_executor.forward_batch_info.ForwardBatch.moe_num_token_non_padded
          edits:
            - match: '# a2a dispatch, FP4 all-gather and dwdp all route the local shard.'
              append: return self.num_token_non_padded - 1

  draft positions stand still:
    - patches:
        - target: sglang.srt.speculative.eagle_draft_extend_cuda_graph_runner.EAGLEDraftExtendCudaGraphRunner.execute
          preamble: forward_batch.mrope_positions = None
          edits: []

  prompt logprobs shifted:
    - patches:
        - target: sglang.srt.managers.scheduler_components.logprob_result_processor.SchedulerLogprobResultProcessor._process_input_token_logprobs
          preamble: input_token_logprobs = input_token_logprobs[1:] + input_token_logprobs[:1]
          edits: []

  front tokens forgotten:
    - patches:
        - target: sglang.srt.speculative.multi_layer_eagle_worker_v2.MultiLayerEagleDraftWorker._fill_boundary_kv_front_and_update_stash
          preamble: self.boundary_kv_stash_tokens.fill_(1)
          edits: []

  block counted short:
    - patches:
        - target: sglang.srt.speculative.dspark_components.dspark_worker_v2.DSparkWorkerV2._block_accept_lens
          preamble: return accept.num_correct_drafts
          edits: []

  lookup of a short text:
    - patches:
        - target: sglang.srt.speculative.ngram_worker.NGRAMWorker._efficient_concat_last_n
          preamble: n = 2
          edits: []

  matches kept for ever:
    - patches:
        - target: sglang.srt.speculative.ngram_worker.NGRAMWorker.forward_batch_generation
          preamble: self._prev_decode_rids = set()
          edits: []

  selector always greedy:
    - patches:
        - target: sglang.srt.speculative.dflash_worker_v2.DFlashWorkerV2._propose_selector_block
          edits:
            - match: uniforms = torch.rand(bs, num_pred, dtype=torch.float32, device=device)
              append: greedy_mask = torch.ones_like(greedy_mask)

  estimator misses a request:
    - patches:
        - target: sglang.srt.speculative.dspark_components.dspark_worker_v2.DSparkWorkerV2._observe_acceptance
          preamble: features = features[:-1]
          edits: []

  ring keeps a whole prompt:
    - patches:
        - target: sglang.srt.speculative.dflash_draft_ring.DFlashDraftKVRing.extend_locs
          preamble: seq_ends = 0 * seq_ends
          edits: []

  captured with a short field:
    - patches:
        - target: sglang.srt.speculative.eagle_draft_cuda_graph_runner.EAGLEDraftCudaGraphRunner.capture_one_shape
          preamble: self.extend_seq_lens_cpu = []
          edits: []

  compact verify never replayed:
    - patches:
        - target: sglang.srt.model_executor.runner.decode_cuda_graph_runner.DecodeCudaGraphRunner._can_run_ragged_verify_graph
          preamble: return False
          edits: []

  canary skips a phase:
    - patches:
        - target: sglang.srt.kv_canary.runner.canary_manager.CanaryManager._pre_ops_outside_graph
          preamble: single_forward_indices = []
          edits: []
