# The names of SGLang that the adapter cannot simply import: those that are private, that have
# moved between releases, or that it overrides, where a rename would otherwise go unnoticed.
# `Entry` in sglang_names.py explains the fields. The words of `when` are a lane (real, emulated),
# a family (pass, history, sampling), an execution, a layout in lower case, a backend, an
# algorithm, a switch, recurrent, expanded_mla, and resolving for `--server-args`.

# Kernels.
_flash_attn_varlen_func:
  places:
    - sglang.kernels.ops.attention.flash_attention_v4:_flash_attn_varlen_func
    - sglang.jit_kernel.flash_attention_v4:_flash_attn_varlen_func
  purpose: to stand in for FA4's kernel, or to watch its launches
  when: [fa4]
_flash_attn_import_error:
  places:
    - sglang.kernels.ops.attention.flash_attention_v4:_flash_attn_import_error
    - sglang.jit_kernel.flash_attention_v4:_flash_attn_import_error
  purpose: to say why FA4's kernel did not load
  when: [real, fa4]
  optional: true
_uses_dedicated_hd256_kernel:
  places: ["sglang.kernels.ops.attention.flash_attention_v4:_uses_dedicated_hd256_kernel"]
  purpose: to tell FA4 which GPU is emulated
  when: [emulated, fa4]
  if_has: sglang.kernels.ops.attention.flash_attention_v4:_get_device_arch
_is_fa3_supported:
  places:
    - sglang.kernels.ops.attention.flash_attention_v3:_is_fa3_supported
    - sglang.jit_kernel.flash_attention_v3:_is_fa3_supported
  purpose: to tell FA3 which GPU is emulated
  when: [emulated, fa3]
_safe_merge_state:
  places: ["sglang.srt.layers.attention.flashinfer_backend:_safe_merge_state"]
  purpose: to stand in for FlashInfer's merge kernel
  when: [emulated, flashinfer]
  if_has: sglang.srt.layers.attention.flashinfer_backend:merge_state_triton
_jit_fixup_module:
  places:
    - sglang.kernels.ops.attention.fixup_zero_kv:_jit_fixup_module
    - sglang.jit_kernel.fixup_zero_kv:_jit_fixup_module
  purpose: to keep trtllm_mla from compiling a kernel on a CPU
  when: [emulated, trtllm_mla]
_is_cuda:
  places: ["sglang.srt.models.deepseek_common.attention_forward_methods.forward_mha:_is_cuda"]
  purpose: to take MLA prefill's CUDA branches on a CPU
  when: [emulated, expanded_mla]

# Single passes.
_set_mla_kv_buffer:
  places: ["sglang.srt.models.deepseek_common.attention_forward_methods.forward_mha:DeepseekMHAForwardMixin._set_mla_kv_buffer"]
  purpose: to store each latent once in MLA prefill
  when: [expanded_mla]
_TP:
  places: ["sglang.srt.distributed.parallel_state:_TP"]
  purpose: to run a pass without process groups
  when: [pass]
  unless: override_server_args
_ATTN_TP:
  places: ["sglang.srt.distributed.parallel_state:_ATTN_TP"]
  purpose: to run a pass without process groups
  when: [pass]
  unless: override_server_args
_ATTN_CP:
  places: ["sglang.srt.distributed.parallel_state:_ATTN_CP"]
  purpose: to run a pass without process groups
  when: [pass]
  unless: override_server_args
_MOE_EP:
  places: ["sglang.srt.distributed.parallel_state:_MOE_EP"]
  purpose: to run a pass without process groups
  when: [pass]
  unless: override_server_args
prepare_for_draft:
  places:
    - sglang.srt.speculative.eagle_worker_common:prepare_for_draft
    - sglang.srt.speculative.base_spec_worker:EagleDraftWorkerBase.prepare_for_draft
    - sglang.srt.speculative.eagle_info_v2:EagleDraftInputV2Mixin.prepare_for_v2_draft
  purpose: to build a draft's batch
  when: [pass, branches]
prepare_for_draft_extend:
  places:
    - sglang.srt.speculative.eagle_worker_common:prepare_for_draft_extend
    - sglang.srt.speculative.base_spec_worker:EagleDraftWorkerBase.prepare_for_draft_extend
    - sglang.srt.speculative.eagle_info_v2:EagleDraftInputV2Mixin.prepare_for_extend_to_fill_draft_kvcache
    - sglang.srt.speculative.eagle_info_v2:EagleDraftExtendInputV2Mixin.prepare_for_extend_to_fill_draft_kvcache
  purpose: to build a draft-extend batch
  when: [pass, chain]
prepare_for_verify:
  places:
    - sglang.srt.speculative.eagle_utils:eagle_prepare_for_verify
    - sglang.srt.speculative.eagle_info_v2:EagleVerifyInputV2Mixin.prepare_for_v2_verify
  purpose: to build a verify batch
  when: [pass, tree]
build_replay_fb_view:
  places:
    - sglang.srt.model_executor.runner.decode_cuda_graph_runner:build_replay_fb_view
    - sglang.srt.model_executor.cuda_graph_runner:build_replay_fb_view
  purpose: to pad a batch for a graph's replay
  when: [pass, graph]
  if_has: &has_histories sglang.srt.runtime_context:publish
row_width:
  places: ["sglang.srt.mem_cache.allocation_sizing:get_req_to_token_row_width"]
  purpose: to size the rows of req_to_token
  when: [pass]
  if_has: *has_histories
  unless: row_extra
row_extra:
  places:
    - sglang.srt.mem_cache.allocation_sizing:get_req_to_token_extra_context_len
    - sglang.srt.mem_cache.common:get_req_to_token_extra_context_len
  purpose: to size the rows of req_to_token
  when: [pass]
  optional: true
two_steps_of_slots:
  places: ["sglang.srt.mem_cache.allocation_sizing:get_decode_ahead"]
  purpose: to reserve a draft's slots
  when: [pass, branches]
  if_has: *has_histories
  unless: one_step_of_slots
one_step_of_slots:
  places:
    - sglang.srt.mem_cache.allocation_sizing:get_alloc_len_per_decode
    - sglang.srt.mem_cache.common:get_alloc_len_per_decode
  purpose: to reserve a draft's slots
  when: [pass, branches]
  optional: true
decide_needs_cpu_seq_lens:
  places: ["sglang.srt.managers.overlap_utils:decide_needs_cpu_seq_lens"]
  purpose: to learn whether a batch carries its lengths on the host
  when: [pass, branches|chain|tree]
  if_has: *has_histories
forward_context:
  places: ["sglang.srt.model_executor.forward_context:forward_context"]
  purpose: to give the layers their backend
  when: [pass]
  if_has: *has_histories
ForwardContext:
  places: ["sglang.srt.model_executor.forward_context:ForwardContext"]
  purpose: to give the layers their backend
  when: [pass]
  if_has: *has_histories
override_server_args:
  places: ["sglang.srt.runtime_context:RuntimeContext.override_server_args"]
  purpose: to publish a case's server flags
  when: [pass|sampling]
  if_has: *has_histories
validate_env_values:
  places: ["sglang.srt.arg_groups.pipeline:validate_env_values"]
  purpose: to check an unchanged environment only once
  when: [pass|sampling]
  optional: true
resolving_view:
  places: ["sglang.srt.arg_groups.model_override_base:resolving_view"]
  purpose: to read the flags, which newer releases keep apart from the arguments
  when: [pass]
  optional: true
get_parallel:
  places: ["sglang.srt.runtime_context:get_parallel"]
  purpose: to run without process groups
  when: [pass|sampling]
  if_has: *has_histories
CudaGraphConfig:
  places: ["sglang.srt.model_executor.cuda_graph_config:CudaGraphConfig"]
  purpose: to turn graphs on and off
  when: [pass|sampling]
  if_has: *has_histories
RunnerIds:
  places:
    - sglang.srt.mem_cache.kv.alloc.runner_ids:RunnerIds
    - sglang.srt.mem_cache.kv_index_translator:KVIndexTranslator
  purpose: to let a backend translate KV slots
  when: [pass|sampling]
  if_has: sglang.srt.runtime_context:SpawnRanks

# The sampler.
_verify_coins:
  places: ["sglang.srt.speculative.eagle_utils:_verify_coins"]
  purpose: to give the sampler each trial's coins
  when: [sampling]
  if_has: *has_histories

# Histories.
_add_request_to_queue:
  places: ["sglang.srt.managers.scheduler:Scheduler._add_request_to_queue"]
  purpose: to follow each request of a history
  when: [history]
  if_has: *has_histories
init_memory_pools:
  places: ["sglang.srt.managers.scheduler:Scheduler.init_memory_pools"]
  purpose: to guard a history's memory pools
  when: [history]
  if_has: *has_histories
init_all_cuda_graphs:
  places: ["sglang.srt.managers.scheduler:Scheduler.init_all_cuda_graphs"]
  purpose: to capture a history's graphs
  when: [history]
  if_has: *has_histories
process_input_requests:
  places: ["sglang.srt.managers.scheduler:Scheduler.process_input_requests"]
  purpose: to send a history's requests
  when: [history]
  if_has: *has_histories
get_next_batch_to_run:
  places: ["sglang.srt.managers.scheduler:Scheduler.get_next_batch_to_run"]
  purpose: to read a history's memory at each tick
  when: [history]
  if_has: *has_histories
run_batch:
  places: ["sglang.srt.managers.scheduler:Scheduler.run_batch"]
  purpose: to watch each batch of a history
  when: [history]
  if_has: *has_histories
process_batch_result:
  places: ["sglang.srt.managers.scheduler:Scheduler.process_batch_result"]
  purpose: to read a history's counters
  when: [history]
  if_has: *has_histories
row_output_ids:
  places: ["sglang.srt.managers.io_struct:row_output_ids"]
  purpose: to read the tokens that a history sends
  when: [history]
  optional: true
_profile_available_bytes:
  places: ["sglang.srt.mem_cache.kv_cache_configurator:KVCacheConfigurator._profile_available_bytes"]
  purpose: to fix how much memory a history sees
  when: [history]
  if_has: *has_histories
_forward_input_buffer_pool:
  places: ["sglang.srt.model_executor.input_buffers:_forward_input_buffer_pool"]
  purpose: to clear the graphs' inputs between histories
  when: [history]
  if_has: *has_histories
_process_shared:
  places: ["sglang.srt.model_executor.graph_shared_output:GraphSharedOutput._process_shared"]
  purpose: to clear the graphs' outputs between histories
  when: [history]
  if_has: *has_histories
_disable_overlap_schedule_for_cpu:
  places: ["sglang.srt.arg_groups.speculative_hook:_disable_overlap_schedule_for_cpu"]
  purpose: to keep overlap scheduling on in an emulated history
  when: [emulated, history]
  if_has: *has_histories
_capture_ragged_verify_layout:
  places: ["sglang.srt.model_executor.runner.decode_cuda_graph_runner:DecodeCudaGraphRunner._capture_ragged_verify_layout"]
  purpose: to capture the verify of an algorithm other than EAGLE in a single pass
  when: [pass, graph, ngram|dflash|dspark|uno]
  if_has: sglang.srt.speculative.ragged_verify:RaggedVerifyLayout
_decode_cuda_graph_runner_cls:
  places: ["sglang.srt.model_executor.model_runner:ModelRunner._decode_cuda_graph_runner_cls"]
  purpose: to capture a GPU's graphs on a CPU
  when: [emulated, history, graph]
  if_has: *has_histories
_uses_cpu_graph_attention_backend:
  places: ["sglang.srt.model_executor.model_runner:ModelRunner._uses_cpu_graph_attention_backend"]
  purpose: to capture graphs in an emulated history
  when: [emulated, history, graph]
  if_has: sglang.srt.mem_cache.kv.alloc.runner_ids:RunnerIds
_graphs:
  places: ["sglang.srt.model_executor.runner_backend.full_cuda_graph_backend:FullCudaGraphBackend._graphs"]
  purpose: to record graphs in an emulated history
  when: [emulated, history, graph]
  if_has: *has_histories
_outputs:
  places: ["sglang.srt.model_executor.runner_backend.full_cuda_graph_backend:FullCudaGraphBackend._outputs"]
  purpose: to record graphs in an emulated history
  when: [emulated, history, graph]
  if_has: *has_histories
_async_d2h:
  places: ["sglang.srt.managers.utils:_async_d2h"]
  purpose: to copy results as a GPU does in an emulated history
  when: [emulated, history]
  if_has: *has_histories

# Histories of one algorithm, or with one ask.
_handle_dflash:
  places: ["sglang.srt.arg_groups.speculative_hook:_handle_dflash"]
  purpose: to start DFLASH without a GPU
  when: [emulated, dflash]
  if_has: *has_histories
_handle_dspark:
  places: ["sglang.srt.arg_groups.speculative_hook:_handle_dspark"]
  purpose: to start DSPARK without a GPU
  when: [emulated, dspark]
  if_has: &has_one_sampler sglang.srt.sampling.sampling_pipeline:VerifyStep
_handle_uno:
  places: ["sglang.srt.arg_groups.speculative_hook:_handle_uno"]
  purpose: to start UNO without a GPU
  when: [emulated, uno]
  if_has: *has_one_sampler
_handle_eagle_family:
  places: ["sglang.srt.arg_groups.speculative_hook:_handle_eagle_family"]
  purpose: to start deterministic rejection sampling without a GPU
  when: [emulated, history]
  if_has: *has_one_sampler
_platform_supports_mamba_cache_extra_buffer:
  places: ["sglang.srt.arg_groups.mamba_hook:_platform_supports_mamba_cache_extra_buffer"]
  purpose: to keep checkpoints of recurrent states without a GPU
  when: [emulated, recurrent]
  if_has: *has_one_sampler
_forward_mamba:
  places: ["sglang.srt.models.nemotron_h:NemotronHMambaDecoderLayer._forward_mamba"]
  purpose: to run Mamba2 between the pieces of a prefill graph
  when: [history, recurrent, graph]
  if_has: *has_one_sampler
_fused_state_indices_ok:
  places: ["sglang.srt.layers.attention.hybrid_linear_attn_backend:MambaAttnBackendBase._fused_state_indices_ok"]
  purpose: to find a replay's state slots as a GPU does
  when: [emulated, recurrent]
  if_has: *has_one_sampler
_validate_mamba_replay_state_indices:
  places: ["sglang.srt.layers.attention.hybrid_linear_attn_backend:_validate_mamba_replay_state_indices"]
  purpose: to turn on SGLang's check of a replay's state slots
  when: [checked_slots]
  if_has: *has_one_sampler
_fused_chain_verify_fn:
  places: ["sglang.srt.layers.attention.linear.kda_backend:KDAAttnBackend._fused_chain_verify_fn"]
  purpose: to see that KDA's fused verify runs
  when: [pass, fused_kda_verify]
  if_has: *has_one_sampler
_capture:
  places: ["sglang.srt.speculative.eagle_post_verify_graphs:_PostVerifyGraphs._capture"]
  purpose: to capture the graphs that follow a verify on a CPU
  when: [emulated, mega_runtime]
  if_has: *has_one_sampler
commit_mamba_states_after_verify:
  places: ["sglang.srt.speculative.spec_utils:commit_mamba_states_after_verify"]
  purpose: to commit a verify's recurrent states
  when: [pass, recurrent, tree]
  if_has: *has_one_sampler
initialize_mamba_selective_state_update_backend:
  places: ["sglang.kernels.ops.mamba.triton_ops.ssu_dispatch:initialize_mamba_selective_state_update_backend"]
  purpose: to choose Mamba2's kernel for single tokens
  when: [pass, recurrent]
  if_has: *has_one_sampler
DSATokenToKVPool:
  places: ["sglang.srt.mem_cache.memory_pool:DSATokenToKVPool"]
  purpose: to hold a sparse model's keys
  when: [pass, dsa]
  if_has: *has_one_sampler
pcg_dsa_indexer_prefill_split:
  places: ["sglang.srt.layers.attention.dsa.dsa_prefill_cuda_graph:pcg_dsa_indexer_prefill_split"]
  purpose: to run the indexer inside a prefill graph without a GPU
  when: [emulated, dsa]
  if_has: *has_one_sampler
_get_topk_ragged:
  places: ["sglang.srt.layers.attention.dsa.dsa_indexer:Indexer._get_topk_ragged"]
  purpose: to select a prefill's keys without a GPU
  when: [emulated, dsa]
  if_has: *has_one_sampler
_quantize_query:
  places: ["sglang.srt.layers.attention.dsa.dsa_indexer:Indexer._quantize_query"]
  purpose: to give the indexer exact queries
  when: [dsa]
  if_has: *has_one_sampler
_project_head_gates:
  places: ["sglang.srt.layers.attention.dsa.dsa_indexer:Indexer._project_head_gates"]
  purpose: to give the indexer exact weights
  when: [dsa]
  if_has: *has_one_sampler
_initialize_model:
  places: ["sglang.srt.model_loader.loader:_initialize_model"]
  purpose: to build a deployment's models without weights
  when: [resolving]
  if_has: *has_one_sampler
_get_quantization_config:
  places: ["sglang.srt.model_loader.loader:_get_quantization_config"]
  purpose: to learn whether a checkpoint asks for an FP8 cache
  when: [resolving]
  if_has: *has_one_sampler
_init_parallel_groups:
  places: ["sglang.srt.distributed.bootstrap:_init_parallel_groups"]
  purpose: to take a deployment's first rank
  when: [resolving]
  if_has: *has_one_sampler
resolve_draft_worker_attention_backend:
  places:
    - sglang.srt.speculative.draft_worker_common:resolve_draft_worker_attention_backend
    - sglang.srt.speculative.draft_worker_common:_resolve_draft_attention_backend_fallback
  purpose: to learn a block draft's backend
  when: [resolving]
  if_has: *has_one_sampler
write_target_hidden_kv:
  places: ["sglang.srt.models.dspark:DSparkDraftMixin.write_target_hidden_kv"]
  purpose: to write the keys of DSPARK's toy draft
  when: [dspark]
  if_has: *has_one_sampler
_fused_kv_write_bundle:
  places: ["sglang.srt.models.dspark:DSparkDraftMixin._fused_kv_write_bundle"]
  purpose: to write the keys of DSPARK's toy draft
  when: [dspark]
  if_has: *has_one_sampler
_stacked_ctx_kv_params:
  places: ["sglang.srt.models.dspark:DSparkDraftMixin._stacked_ctx_kv_params"]
  purpose: to write the keys of DSPARK's toy draft
  when: [dspark]
  if_has: *has_one_sampler
chain_mtp_hidden_states:
  places: ["sglang.srt.speculative.multi_layer_eagle_worker_v2:MultiLayerEagleDraftWorker.chain_mtp_hidden_states"]
  purpose: to chain the hidden states of a multi-layer draft
  when: [multi_layer]
  if_has: *has_histories
_device_graph_cls:
  places: ["sglang.srt.model_executor.runner_backend_utils.breakable_cuda_graph.breakable_cuda_graph:_device_graph_cls"]
  purpose: to record prefill graphs in an emulated history
  when: [emulated, history, graph]
  if_has: *has_one_sampler
_get_local_tensor:
  places: ["sglang.srt.managers.scheduler_components.dp_attn:MLPSyncBatchInfo._get_local_tensor"]
  purpose: to play the other rank of DP attention
  when: [emulated, history]
  if_has: *has_one_sampler
_has_verify_kernel:
  places: ["sglang.srt.sampling.penalties:_has_verify_kernel"]
  purpose: to apply penalties with SGLang's torch code in an emulated history
  when: [emulated, history]
  if_has: sglang.srt.sampling.penalties:PenaltyStatePool
