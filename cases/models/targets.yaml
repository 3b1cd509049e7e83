# The families of target. docs/models.md describes each key. A `config` has those figures of the
# published one that choose code, and `transformers` or SGLang's own class fills in the rest.
llama3:
  config:
    rope_parameters: {rope_type: default, rope_theta: 500000.0}
  where: dp_attention=0  # Its class divides the heads among all ranks, as do those with this below.
  drafts: [llama_eagle3, dflash, llama_eagle, dspark, ngram, standalone]
  options:
    llama3_rope:
      rope_parameters: {rope_type: llama3, factor: 8.0, low_freq_factor: 1.0, high_freq_factor: 4.0,
                        original_max_position_embeddings: 32}
    yarn: &yarn
      rope_parameters: {rope_type: yarn, factor: 4.0, original_max_position_embeddings: 2048}
    tied: &tied {tie_word_embeddings: true}
qwen2.5:
  where: dp_attention=0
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
  code: qsa|qwen_sparse|qwen4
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
gemma2:
  config: &gemma
    {num_hidden_layers: 2, layer_types: [sliding_attention, full_attention], query_pre_attn_scalar: 256}
  needs: &only_tied {tie_word_embeddings: true}  # Its class has no other head.
  flags: &one_pool {disable_hybrid_swa_memory: true}  # As SGLang does by itself on FA3.
  drafts: [ngram]
  tensors: {scales: {embed_tokens: 0.125}}
gemma3:
  config: {<<: *gemma, query_pre_attn_scalar: 168}
  needs: *only_tied
  flags: *one_pool
  drafts: [ngram]
  tensors: {scales: {embed_tokens: 0.125}}
llama4:
  config:
    text_config:  # Its fourth layer is its first full one. The experts come after that.
      {model_type: llama4_text, num_hidden_layers: 4, interleave_moe_layer_step: 5, intermediate_size_mlp: 16384,
       use_qk_norm: false}
  needs:
    text_config: {num_hidden_layers: 4}
  transformers: Llama4ForCausalLM
  drafts: [ngram]
  tensors: {converted: qkv_proj}  # Its rows are reordered for the rotation.
gemma4:
  config:
    text_config:
      {num_hidden_layers: 2, layer_types: [sliding_attention, full_attention], final_logit_softcapping: 30.0}
  flags: {language_model_only: true, disable_hybrid_swa_memory: false}  # Its kinds of layer differ in size.
  backend: triton
  transformers: Gemma4ForCausalLM
  drafts: [gemma4_mtp]
  options:
    experts: {enable_moe_block: true, num_experts: 32, top_k_experts: 8, moe_intermediate_size: 256}
  tensors:
    names:
      'moe\.experts\.w13_weight': experts.gate_up_proj
      'moe\.experts\.w2_weight': experts.down_proj
      'moe\.per_expert_scale': router.per_expert_scale
    whole: experts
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
    {architectures: [DeepseekV4ForCausalLM], model_type: deepseek_v4,
     compress_rope_theta: 160000, head_dim: 512, qk_rope_head_dim: 64,
     num_key_value_heads: 1, o_groups: 8, o_lora_rank: 1024, hc_mult: 4, hc_eps: 0.000001, hc_sinkhorn_iters: 20,
     index_head_dim: 128, index_n_heads: 64, index_topk: 512, n_routed_experts: 256, n_shared_experts: 1,
     num_experts_per_tok: 6, moe_intermediate_size: 2048, scoring_func: sqrtsoftplus, topk_method: noaux_tc,
     norm_topk_prob: true, routed_scaling_factor: 1.5, swiglu_limit: 10.0, num_nextn_predict_layers: 1,
     rope_theta: 10000,
     rope_scaling: {type: yarn, factor: 16, beta_fast: 32, beta_slow: 1, original_max_position_embeddings: 65536}}
  needs:  # Its kernels take only these sizes. The last three ratios are the drafts'.
    {hidden_size: 4096, num_attention_heads: 64, q_lora_rank: 1024, sliding_window: 128, num_hidden_layers: 4,
     num_hash_layers: 1, compress_ratios: [0, 4, 128, 4, 0, 0, 0]}
  variables: {SGLANG_DSV4_FP4_EXPERTS: false}
  emulated: false
  where: topk=1,prefill_graph=0
  page_sizes: [256]
  least_pool: 65536
  lengths: [128, 256, 2048]
  code: dsv4|deepseek_v4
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
  code: minimax_sparse|minimax_store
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
  tensors:
    names: null
    # Its bounded gate would forget at once, and its experts' sum is normalized.
    scales: {dt_bias: 14.0, routed_expert_up_proj: 0.2, res_proj: 0.3}
nemotron-3:
  config:
    {hybrid_override_pattern: "ME*E", num_hidden_layers: 4, mamba_num_heads: 128, mamba_head_dim: 64,
     ssm_state_size: 128, n_routed_experts: 512, num_experts_per_tok: 8, n_group: 1, topk_group: 1,
     moe_intermediate_size: 2688, moe_shared_expert_intermediate_size: 5376, moe_latent_size: 1024,
     mamba_ssm_cache_dtype: float32}
  needs: {mamba_n_groups: 2, mamba_chunk_size: 16}  # SGLang's class has these beside the published names.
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
  flags: {disable_hybrid_swa_memory: false}
  where: dtype=bfloat16  # FA3 takes no other sinks.
  drafts: [mimo_v2_nextn]
  tensors: {converted: o_proj}
glm-4.5:
  config:
    {attention_bias: true, use_qk_norm: true, partial_rotary_factor: 0.5, rope_theta: 1000000, n_routed_experts: 160,
     num_experts_per_tok: 8, moe_intermediate_size: 1536, first_k_dense_replace: 3, routed_scaling_factor: 2.5}
  drafts: [glm4_moe_nextn]
glm-4.7-flash:
  config:
    {architectures: [Glm4MoeLiteForCausalLM], model_type: glm4_moe_lite, num_attention_heads: 20,
     num_key_value_heads: 20, kv_lora_rank: 512, q_lora_rank: 768, n_routed_experts: 64, moe_intermediate_size: 1536,
     first_k_dense_replace: 1, topk_method: noaux_tc, num_nextn_predict_layers: 1, rope_theta: 1000000}
  drafts: [glm4_moe_lite_nextn]
mimo-7b:
  config: {rope_theta: 640000}
  needs: {hidden_size: 512}  # On a CPU, its class goes by this and not by `head_dim`.
  transformers: Qwen2ForCausalLM
  where: dp_attention=0
  drafts: [mimo_mtp]
mistral:
  config:
    {architectures: [MistralForCausalLM], model_type: mistral, num_attention_heads: 96, num_key_value_heads: 8,
     head_dim: 128, sliding_window: null, rope_theta: 1000000}
  where: dp_attention=0
  drafts: [mistral_eagle, lfm2_dspark, dspark_minimax]
  options:
    sliding: {sliding_window: 8}
mistral-large-3:
  config:
    {<<: *deepseek, architectures: [MistralLarge3ForCausalLM], model_type: deepseek_v3, num_attention_heads: 128,
     kv_lora_rank: 512, n_routed_experts: 128, num_experts_per_tok: 4, n_group: 1, topk_group: 1, moe_layer_freq: 1,
     topk_method: null, scoring_func: softmax, routed_scaling_factor: 1.0}
  transformers: ""  # It has no class that reads Mistral's own names.
  drafts: [mistral_large_3_eagle, dspark_mla, ling_v3_dspark, gigachat4_dflash2]
  tensors:
    names:
      {'^model\.': '', embed_tokens: tok_embeddings, lm_head: output, self_attn: attention,
       input_layernorm: attention_norm, post_attention_layernorm: ffn_norm, _a_layernorm: _a_norm,
       '\b(q|k|v|o|q_a|q_b|kv_a|kv_b)_proj': 'w\1', gate_proj: w1, down_proj: w2, up_proj: w3,
       'mlp\.(?=w)': feed_forward., 'mlp\.': ''}
ernie-4.5:
  config:
    {architectures: [Ernie4_5_MoeForCausalLM], model_type: ernie4_5_moe, hidden_size: 2560, num_attention_heads: 20,
     num_key_value_heads: 4, moe_num_experts: 64, moe_intermediate_size: 1536, num_nextn_predict_layers: 1}
  where: dp_attention=0
  drafts: [ernie4_eagle]
  tensors:
    names: {'gate\.e_score': moe_statics.e_score}
k-exaone:
  config:
    {architectures: [ExaoneMoeForCausalLM], model_type: exaone_moe, num_hidden_layers: 2, num_attention_heads: 64,
     num_key_value_heads: 8, head_dim: 128, layer_types: [sliding_attention, full_attention], sliding_window: 128,
     is_moe_layer: [false, true], num_experts: 128, moe_intermediate_size: 2048, num_nextn_predict_layers: 1,
     rope_parameters: {rope_type: default, rope_theta: 1000000}}
  drafts: [exaone_moe_mtp]
ling-2:
  config:  # Its own config class is in its repository, so a like one holds its keys.
    {architectures: [BailingMoeV2ForCausalLM], model_type: llama, num_attention_heads: 32, num_key_value_heads: 4,
     head_dim: 128, partial_rotary_factor: 0.5, rope_theta: 600000, use_qk_norm: true, use_bias: false,
     use_qkv_bias: false, embedding_dropout: 0.0, num_experts: 256, num_experts_per_tok: 8, num_shared_experts: 1,
     n_group: 8, topk_group: 4, norm_topk_prob: true, routed_scaling_factor: 2.5, moe_intermediate_size: 1024,
     first_k_dense_replace: 1, moe_router_enable_expert_bias: true, score_function: sigmoid, router_dtype: fp32,
     num_nextn_predict_layers: 1}
  drafts: [bailing_moe_nextn]
  tensors:
    names: {q_norm: query_layernorm, k_norm: key_layernorm}
hunyuan-3:
  config:
    {architectures: [HYV3ForCausalLM], model_type: hy_v3, num_attention_heads: 64, num_key_value_heads: 8,
     head_dim: 128, qk_norm: true, num_experts: 192, moe_intermediate_size: 1536, first_k_dense_replace: 1,
     route_norm: true, num_nextn_predict_layers: 1}
  where: dp_attention=0
  drafts: [hunyuan_v3_nextn]
  tensors:
    names: {'mlp\.gate\.': mlp.router.gate.}
iquest-q1:
  config:
    {architectures: [IQuestQ1ForCausalLM], model_type: iquest_q1, num_attention_heads: 48, num_key_value_heads: 8,
     head_dim: 128, dense_intermediate_size: 12288, num_experts: 256, sliding_window: 4096}
  needs:  # Its class makes `layer_types` of the other three.
    {num_hidden_layers: 2, layer_types: [full_attention, sliding_attention], num_hybrid_layers_block: 1,
     hybrid_layers_types_block: [sliding_attention], last_layers_types: []}
  where: topk=1,dp_attention=0
  drafts: [iquest_q1_mtp]
  tensors:
    names: {w13_weight: fc, w2_weight: proj, 'gate\.weight': router.weight}
    whole: experts
longcat-flash:
  config:
    {architectures: [LongcatFlashForCausalLM], model_type: longcat_flash, num_layers: 28, num_attention_heads: 64,
     kv_lora_rank: 512, q_lora_rank: 1536, qk_rope_head_dim: 64, ffn_hidden_size: 12288, expert_ffn_hidden_size: 2048,
     n_routed_experts: 512, moe_topk: 12, zero_expert_num: 256, num_nextn_predict_layers: 1,
     routed_scaling_factor: 6.0, rope_theta: 5000000.0,
     rope_scaling: {rope_type: yarn, factor: 10.0, beta_fast: 32.0, beta_slow: 1.0, mscale: 1.0, mscale_all_dim: 1.0,
                    original_max_position_embeddings: 32768}}
  needs: {zero_expert_num: 0}  # SGLang's torch code cannot route to them, and `transformers` cannot load them.
  where: prefill_graph=0  # SGLang gives none to layers with two attentions.
  drafts: [longcat_flash_nextn]
  tensors: {converted: _a_layernorm}  # They take the scales of the latents.
gigachat-3.5:
  config: &gigachat
    {architectures: [GigaChat35ForCausalLM], model_type: gigachat3_5, num_hidden_layers: 2,
     layer_types: [linear_attention, full_attention], num_attention_heads: 64, num_key_value_heads: 64,
     kv_lora_rank: 512, q_lora_rank: 1536, linear_num_key_heads: 32, linear_num_value_heads: 64,
     n_routed_experts: 256, moe_intermediate_size: 2048, num_nextn_predict_layers: 1}
  where: overlap=0,page_size=1  # SGLang caches its states only by `no_buffer`.
  drafts: [gigachat35_mtp]
  tensors: &gigachat_tensors
    names: {_lowrank: _projection, attn_gate: gate_proj}
    whole: in_proj
    converted: 'self_attn\.norm'  # It takes the scale of its gate.
gigachat-4:
  config:  # With no indexer, which would need a GPU.
    {<<: *gigachat, architectures: [GigaChat4ForCausalLM], model_type: gigachat4}
  drafts: [gigachat4_mtp]
  tensors: *gigachat_tensors
step-3.5:
  config: {moe_num_experts: 288, moe_intermediate_size: 1280, share_expert_dim: 1280}
  needs: {num_hidden_layers: 45}  # Its draft's class has that number written in it.
  drafts: [step3p5_mtp]
  tensors: {names: null}  # Its checkpoints stack all experts' gates in one tensor.
other:
  drafts: [ngram]
  tensors: {names: null}
