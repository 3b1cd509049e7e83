# The families of target. docs/models.md describes each key. A `config` has those figures of the
# published one that choose code, and `transformers` or SGLang's own class fills in the rest.
llama3:
  config:
    rope_parameters: {rope_type: default, rope_theta: 500000.0}
  drafts: [llama_eagle3, dflash, llama_eagle, dspark, ngram, standalone]
  options:
    llama3_rope:
      rope_parameters: {rope_type: llama3, factor: 8.0, low_freq_factor: 1.0, high_freq_factor: 4.0,
                        original_max_position_embeddings: 32}
    yarn: &yarn
      rope_parameters: {rope_type: yarn, factor: 4.0, original_max_position_embeddings: 2048}
    tied: &tied {tie_word_embeddings: true}
qwen2.5:
  drafts: [qwen2_eagle, ngram]
qwen3:
  config:
    rope_parameters: {rope_type: default, rope_theta: 1000000.0}
  drafts: [dflash, dflash2, dspark, llama_eagle3]
  options: {yarn: *yarn, tied: *tied, biases: {attention_bias: true}}
qwen3-30b:
  config: {num_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 768, norm_topk_prob: true}
  drafts: [qwen3_moe_mtp, llama_eagle3]
qwen3-next:
  config:
    {full_attention_interval: 2, num_experts: 512, num_experts_per_tok: 10, moe_intermediate_size: 512,
     shared_expert_intermediate_size: 512, linear_num_key_heads: 16, linear_num_value_heads: 32,
     partial_rotary_factor: 0.25, rope_theta: 10000000}
  drafts: [qwen3_next_mtp]
  tensors:
    names: &hybrid_names
      '(layers\.\d+)\.([qkvo]_(proj|norm))': '\1.self_attn.\2'
      'shared_experts': shared_expert
    whole: in_proj
qwen3.5-35b:
  config:
    text_config: &qwen35
      {full_attention_interval: 2, num_experts: 256, num_experts_per_tok: 8, moe_intermediate_size: 512,
       shared_expert_intermediate_size: 512, attn_output_gate: true}
  needs: {language_model_only: true}
  transformers: Qwen3_5MoeForCausalLM
  drafts: [qwen3_5_mtp]
  tensors:
    names: *hybrid_names
qwen4:
  config:
    architectures: [Qwen4ExpForConditionalGeneration]
    model_type: qwen4_exp
    text_config:
      {<<: *qwen35, model_type: qwen4_exp_text, dtype: bfloat16, num_attention_heads: 24, num_key_value_heads: 2,
       head_dim: 256, linear_num_key_heads: 16, linear_num_value_heads: 48, full_attention_interval: 4,
       mtp_num_hidden_layers: 1, mamba_ssm_dtype: float32, partial_rotary_factor: 0.25, ple_layer_ids: [2],
       rope_parameters: {rope_type: default, rope_theta: 10000000, partial_rotary_factor: 0.25},
       hc_count: 4, hc_lowrank: 320, indexer_n_heads: 4, indexer_kv_heads: 1, indexer_head_dim: 128,
       indexer_budget: 2048, indexer_compress_ratio: 4, ngram_size: 3, heads_per_ngram: 8,
       split_ngram_parts: 128, output_gate_type: sigmoid}
  needs:
    language_model_only: true
    text_config: {hidden_size: 2560, ple_embed_dim: 2560, ngram_vocab_size_base: 2000, num_attention_heads: 24}
  emulated: false
  where: topk=1
  page_sizes: [64]
  lengths: [2048]
  drafts: [qwen4_exp_mtp]
  tensors: {names: null}
gpt-oss:
  config:
    {num_hidden_layers: 2, layer_types: [sliding_attention, full_attention], num_local_experts: 128,
     num_experts_per_tok: 4, attention_bias: true,
     rope_parameters: {rope_type: yarn, rope_theta: 150000, factor: 32.0, beta_fast: 32.0, beta_slow: 1.0,
                       original_max_position_embeddings: 4096, truncate: false}}
  drafts: [llama_eagle3]
  tensors: {names: null}
gemma4:
  config:
    text_config:
      {num_hidden_layers: 2, layer_types: [sliding_attention, full_attention], final_logit_softcapping: 30.0}
  flags: {language_model_only: true}
  backend: triton
  transformers: Gemma4ForCausalLM
  drafts: [gemma4_mtp]
  tensors:
    buffers: layer_scalar
    scales: {q_norm: 0.06, embed_tokens: 0.125}  # It scales its embeddings, and not its scores.
deepseek:
  config: &deepseek
    {n_routed_experts: 256, num_experts_per_tok: 8, n_group: 8, topk_group: 4, n_shared_experts: 1,
     moe_intermediate_size: 2048, first_k_dense_replace: 3, q_lora_rank: 1536, num_key_value_heads: 128,
     rope_parameters: {rope_type: yarn, rope_theta: 10000, factor: 40.0, beta_fast: 32.0, beta_slow: 1.0,
                       mscale: 1.0, mscale_all_dim: 1.0, original_max_position_embeddings: 4096}}
  drafts: [deepseek_nextn, kimi_k25_eagle3]
  options:
    no_q_lora: {q_lora_rank: null}
deepseek-v3.2:
  config: *deepseek
  needs: &sparse_heads {hidden_size: 512, num_attention_heads: 16, num_key_value_heads: 16}
  backend: dsa
  emulated: false
  where: topk=1
  page_sizes: [64]
  lengths: [2048]
  transformers: ""
  drafts: [deepseek_nextn]
  tensors: &sparse_tensors {idle: indexer, converted: indexer, names: null}
glm-5:
  config:
    {<<: *deepseek, n_group: 1, topk_group: 1, num_key_value_heads: 64, qk_nope_head_dim: 192, v_head_dim: 256,
     index_n_heads: 32, index_head_dim: 128, index_share_for_mtp_iteration: true, indexer_rope_interleave: true,
     num_hidden_layers: 3, indexer_types: [full, full, shared], index_topk_freq: 4, index_skip_topk_offset: 2,
     rope_parameters: {rope_type: default, rope_theta: 8000000}}
  needs: *sparse_heads
  backend: dsa
  emulated: false
  where: topk=1
  page_sizes: [64]
  lengths: [2048]
  transformers: ""
  drafts: [glm_dsa_nextn]
  tensors: *sparse_tensors
deepseek-v4:
  config:
    {architectures: [DeepseekV4ForCausalLM], model_type: deepseek_v4, num_hidden_layers: 3, num_hash_layers: 1,
     compress_ratios: [0, 4, 128, 0, 0, 0], compress_rope_theta: 160000, head_dim: 512, qk_rope_head_dim: 64,
     num_key_value_heads: 1, o_groups: 8, o_lora_rank: 1024, hc_mult: 4, hc_eps: 0.000001, hc_sinkhorn_iters: 20,
     index_head_dim: 128, index_n_heads: 64, index_topk: 512, n_routed_experts: 256, n_shared_experts: 1,
     num_experts_per_tok: 6, moe_intermediate_size: 2048, scoring_func: sqrtsoftplus, topk_method: noaux_tc,
     norm_topk_prob: true, routed_scaling_factor: 1.5, swiglu_limit: 10.0, num_nextn_predict_layers: 1,
     rope_theta: 10000,
     rope_scaling: {type: yarn, factor: 16, beta_fast: 32, beta_slow: 1, original_max_position_embeddings: 65536},
     dspark_block_size: 5, dspark_markov_rank: 256, dspark_noise_token_id: 0, dspark_target_layer_ids: [0, 1, 2]}
  needs: {hidden_size: 4096, num_attention_heads: 64, q_lora_rank: 1024, sliding_window: 128}
  variables: {SGLANG_DSV4_FP4_EXPERTS: false}
  emulated: false
  where: topk=1,prefill_graph=0
  page_sizes: [256]
  least_pool: 65536
  lengths: [128, 256, 2048]
  drafts: [deepseek_v4_nextn, deepseek_v4_dspark]
  tensors: {names: null}
minimax-m3:
  config:
    architectures: [MiniMaxM3SparseForConditionalGeneration]
    model_type: minimax_m3_vl
    vision_config:  # SGLang reads it, though it builds no tower.
      {hidden_size: 64, intermediate_size: 64, num_hidden_layers: 1, num_attention_heads: 1, num_channels: 3,
       image_size: 28, patch_size: 14, hidden_act: gelu, layer_norm_eps: 0.00001, img_token_compression_config: {},
       position_embedding_type: rope, rope_mode: 3d, rope_theta: 10000.0, vision_segment_max_frames: 4}
    text_config:
      {architectures: [MiniMaxM3SparseForCausalLM], dtype: bfloat16, num_hidden_layers: 4, num_attention_heads: 64,
       num_key_value_heads: 4, head_dim: 128, rms_norm_eps: 0.000001, use_gemma_norm: true,
       attention_output_gate: false, rope_theta: 5000000, rotary_dim: 64, partial_rotary_factor: 0.5,
       hidden_act: swigluoai, use_qk_norm: true, qk_norm_type: per_head, dense_intermediate_size: 512,
       shared_intermediate_size: 512, num_local_experts: 128, num_experts_per_tok: 4, n_shared_experts: 1,
       scoring_func: sigmoid, use_routing_bias: true, moe_layer_freq: [0, 1, 1, 1], swiglu_alpha: 1.702,
       swiglu_limit: 7.0, routed_scaling_factor: 2.0,
       sparse_attention_config:
         {use_sparse_attention: true, sparse_index_dim: 128, sparse_num_index_heads: 4, sparse_topk_blocks: 16,
          sparse_block_size: 128, sparse_score_type: max, sparse_init_block: 0, sparse_local_block: 1,
          sparse_disable_index_value: [0, 1, 1, 1], sparse_attention_freq: [0, 1, 1, 1]}}
  needs:
    text_config: {num_attention_heads: 64, num_key_value_heads: 4}
  flags: {language_model_only: true}
  emulated: false
  where: topk=1
  page_sizes: [128]
  lengths: [128, 2176]
  drafts: [llama_eagle3]
  tensors: {names: null}
kimi-k3:
  config:
    architectures: [KimiK3ForConditionalGeneration]
    model_type: kimi_k3
    text_config:
      {architectures: [KimiLinearForCausalLM], model_type: kimi_linear, dtype: bfloat16, num_hidden_layers: 4,
       hidden_act: situ, activation_situ_beta: 4.0, activation_situ_linear_beta: 25.0, attn_res_block_size: 2,
       first_k_dense_replace: 1, num_attention_heads: 96, num_key_value_heads: 96, kv_lora_rank: 512,
       q_lora_rank: 1536, qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128, mla_use_nope: true,
       mla_use_output_gate: true, latent_moe_use_norm: true, moe_intermediate_size: 3072, moe_layer_freq: 1,
       moe_renormalize: true, moe_router_activation_func: sigmoid, num_expert_group: 1, topk_group: 1,
       topk_method: noaux_tc, use_grouped_topk: true, num_experts: 896, num_experts_per_token: 16,
       num_shared_experts: 2, routed_expert_hidden_size: 3584, routed_scaling_factor: 1.0,
       linear_attn_config: {kda_layers: [1, 2, 4], full_attn_layers: [3], gate_lower_bound: -5.0, head_dim: 128,
                            num_heads: 96, short_conv_kernel_size: 4, use_full_rank_gate: true}}
  needs:
    text_config: {hidden_size: 7168, routed_expert_hidden_size: 3584}
  flags: {language_model_only: true}
  emulated: false
  where: prefill_graph=0
  drafts: [dspark]
  tensors: {names: null, scales: {dt_bias: 2.0}}
nemotron-3:
  config:
    {hybrid_override_pattern: "ME*E", num_hidden_layers: 4, mamba_num_heads: 128, mamba_head_dim: 64,
     mamba_n_groups: 8, ssm_state_size: 128, n_routed_experts: 512, num_experts_per_tok: 8, n_group: 1, topk_group: 1,
     moe_intermediate_size: 2688, moe_shared_expert_intermediate_size: 5376, moe_latent_size: 1024,
     mamba_ssm_cache_dtype: float32}
  flags: {moe_runner_backend: triton}  # Its default takes FlashInfer many minutes to compile.
  drafts: [nemotron_h_mtp]
  tensors: {names: null}
mimo-v2-flash:
  config:
    {num_hidden_layers: 2, hybrid_layer_pattern: [0, 1], moe_layer_freq: [0, 1], partial_rotary_factor: 0.334,
     rope_theta: 5000000, swa_rope_theta: 10000, attention_value_scale: 0.707, n_routed_experts: 256,
     num_experts_per_tok: 8, moe_intermediate_size: 2048, norm_topk_prob: true, scoring_func: sigmoid,
     n_group: 1, topk_group: 1, topk_method: noaux_tc}
  needs: {model_type: llama, attention_chunk_size: 8}  # SGLang cannot read the config class of `transformers`.
  transformers: ""
  drafts: [mimo_v2_nextn]
  tensors: {converted: o_proj}
other:
  drafts: [ngram]
  tensors: {names: null}
