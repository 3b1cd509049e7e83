format: 1
bug: >-
  Multi-layer EAGLE's eager verify is not planned, and runs on the metadata of the pass before.
backend: fa3
oracle: bounds
case:
  {mode: loop, algorithm: multi_layer, requests: [{prefix: 3, limit: 2}], topk: 1, steps: 1,
   draft_tokens: 2, context_len: 12, pool: 20}
variants:
  - patches:
      - target: sglang.srt.speculative.eagle_worker_common.run_eagle_verify
        edits:
          - match: record_stream_each((batch.input_ids, batch.out_cache_loc), fwd_stream)
            prepend: |
              if not (finalize_tree_path or can_run_cuda_graph):
                  verify_forward_batch.mark_forward_metadata_ready()
      # Since that fix, the eager runner has come to plan every verify, marked or not.
      - target: sglang.srt.model_executor.runner.eager_runner.EagerRunner._execute_extend
        edits:
          - match: or forward_batch.forward_mode.is_target_verify()
