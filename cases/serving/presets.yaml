# What decides each model's attention, from its published config.json; transformers fills in the
# rest. The first preset whose `paths` is found in a model's name stands in for it when its own
# config cannot be read.
llama3-70b:
  model: meta-llama/Llama-3.1-70B-Instruct
  paths: llama-?3.*-70b|r1-distill-llama-70b
  config:
    {architectures: [LlamaForCausalLM], model_type: llama, hidden_size: 8192, num_attention_heads: 64,
     num_key_value_heads: 8, vocab_size: 128256, max_position_embeddings: 131072}
llama3:
  model: meta-llama/Llama-3.1-8B-Instruct
  paths: (^|/)(meta-)?llama-?3|r1-distill-llama-8b
  config:
    {architectures: [LlamaForCausalLM], model_type: llama, hidden_size: 4096, num_attention_heads: 32,
     num_key_value_heads: 8, vocab_size: 128256, max_position_embeddings: 131072}
llama2:
  model: meta-llama/Llama-2-7b-chat-hf
  paths: (^|/)llama-?2-7b
  config:
    {architectures: [LlamaForCausalLM], model_type: llama, hidden_size: 4096, num_attention_heads: 32,
     max_position_embeddings: 4096, dtype: float16}
llama4:
  model: meta-llama/Llama-4-Maverick-17B-128E-Instruct
  paths: llama-?4
  config:
    {architectures: [Llama4ForConditionalGeneration], model_type: llama4,
     text_config: {num_attention_heads: 40, num_key_value_heads: 8, head_dim: 128, attention_chunk_size: 8192,
                   max_position_embeddings: 1048576}}
qwen2.5:
  model: Qwen/Qwen2.5-7B-Instruct
  paths: qwen2(\.5)?-(coder-)?[\d.]+b(?!-a\d)
  config:
    {architectures: [Qwen2ForCausalLM], model_type: qwen2, hidden_size: 3584, num_attention_heads: 28,
     num_key_value_heads: 4, max_position_embeddings: 32768}
qwen3-235b:
  model: Qwen/Qwen3-235B-A22B
  paths: qwen3-235b
  config:
    {architectures: [Qwen3MoeForCausalLM], model_type: qwen3_moe, hidden_size: 4096, num_attention_heads: 64,
     num_key_value_heads: 4, head_dim: 128, moe_intermediate_size: 1536, max_position_embeddings: 40960}
qwen3-30b:
  model: Qwen/Qwen3-30B-A3B
  paths: qwen3-(coder-)?30b
  config:
    {architectures: [Qwen3MoeForCausalLM], model_type: qwen3_moe, hidden_size: 2048, num_attention_heads: 32,
     num_key_value_heads: 4, head_dim: 128, max_position_embeddings: 40960}
qwen3-32b:
  model: Qwen/Qwen3-32B
  paths: qwen3-32b
  config:
    {architectures: [Qwen3ForCausalLM], model_type: qwen3, hidden_size: 5120, num_attention_heads: 64,
     num_key_value_heads: 8, head_dim: 128, max_position_embeddings: 40960}
qwen3:
  model: Qwen/Qwen3-8B
  paths: qwen3-[\d.]+b(?!-a\d)
  config:
    {architectures: [Qwen3ForCausalLM], model_type: qwen3, hidden_size: 4096, num_attention_heads: 32,
     num_key_value_heads: 8, head_dim: 128, max_position_embeddings: 40960}
qwen3-next:
  model: Qwen/Qwen3-Next-80B-A3B-Instruct
  paths: qwen3-(coder-)?next
  config:
    {architectures: [Qwen3NextForCausalLM], model_type: qwen3_next, num_attention_heads: 16,
     num_key_value_heads: 2, head_dim: 256, full_attention_interval: 4, max_position_embeddings: 262144}
qwen3.5-35b:
  model: Qwen/Qwen3.5-35B-A3B
  paths: qwen3\.[56]-35b-a3b
  config:
    {architectures: [Qwen3_5MoeForConditionalGeneration], model_type: qwen3_5_moe,
     text_config: {model_type: qwen3_5_moe_text, hidden_size: 2048, num_attention_heads: 16,
                   num_key_value_heads: 2, head_dim: 256, linear_num_key_heads: 16, linear_num_value_heads: 32,
                   full_attention_interval: 4, mtp_num_hidden_layers: 1, max_position_embeddings: 262144,
                   mamba_ssm_dtype: float32, dtype: bfloat16,
                   rope_parameters: {rope_type: default, rope_theta: 10000000, partial_rotary_factor: 0.25}}}
qwen3.5:
  model: Qwen/Qwen3.5-397B-A17B
  paths: qwen3\.5-\d+b-a\d
  config:
    {architectures: [Qwen3_5MoeForConditionalGeneration], model_type: qwen3_5_moe,
     text_config: {model_type: qwen3_5_moe_text, hidden_size: 4096, num_attention_heads: 32,
                   num_key_value_heads: 2, head_dim: 256, linear_num_key_heads: 16, linear_num_value_heads: 64,
                   full_attention_interval: 4, mtp_num_hidden_layers: 1, max_position_embeddings: 262144,
                   mamba_ssm_dtype: float32, dtype: bfloat16,
                   rope_parameters: {rope_type: default, rope_theta: 10000000, partial_rotary_factor: 0.25}}}
gpt-oss:
  model: openai/gpt-oss-120b
  paths: gpt-oss
  config:
    {architectures: [GptOssForCausalLM], model_type: gpt_oss, num_attention_heads: 64, num_key_value_heads: 8,
     head_dim: 64, sliding_window: 128, swiglu_limit: 7.0, max_position_embeddings: 131072}
gemma2:
  model: google/gemma-2-9b-it
  paths: gemma-?2-
  config:
    {architectures: [Gemma2ForCausalLM], model_type: gemma2, num_attention_heads: 16, num_key_value_heads: 8,
     head_dim: 256, sliding_window: 4096, attn_logit_softcapping: 50.0, hidden_act: gelu_pytorch_tanh,
     max_position_embeddings: 8192}
gemma3:
  model: google/gemma-3-27b-it
  paths: gemma-?3-
  config:
    {architectures: [Gemma3ForCausalLM], model_type: gemma3_text, hidden_size: 5376, num_attention_heads: 32,
     num_key_value_heads: 16, head_dim: 128, sliding_window: 1024, max_position_embeddings: 131072}
gemma4:
  model: google/gemma-4-31B-it
  paths: gemma-?4-\d+b
  config:
    {architectures: [Gemma4ForConditionalGeneration], model_type: gemma4, vision_config: {},
     text_config: &gemma4 {hidden_size: 5376, num_hidden_layers: 60, num_attention_heads: 32,
                           num_key_value_heads: 16, head_dim: 256, num_global_key_value_heads: 4,
                           global_head_dim: 512, attention_k_eq_v: true, sliding_window: 1024,
                           hidden_size_per_layer_input: 0, vocab_size_per_layer_input: 0,
                           max_position_embeddings: 262144}}
  assistant:
    {architectures: [Gemma4AssistantForCausalLM], model_type: gemma4_assistant, backbone_hidden_size: 5376,
     text_config: {<<: *gemma4, hidden_size: 1024, num_hidden_layers: 4, num_kv_shared_layers: 4,
                   layer_types: [sliding_attention, sliding_attention, sliding_attention, full_attention]}}
deepseek-v3.2:
  model: deepseek-ai/DeepSeek-V3.2
  paths: deepseek-v3[.-]?2
  config:
    {architectures: [DeepseekV32ForCausalLM], model_type: deepseek_v32, num_attention_heads: 128,
     kv_lora_rank: 512, index_topk: 2048, index_n_heads: 64, index_head_dim: 128, num_nextn_predict_layers: 1,
     moe_layer_freq: 1, topk_method: noaux_tc, scoring_func: sigmoid, max_position_embeddings: 163840}
deepseek:
  model: deepseek-ai/DeepSeek-V3
  paths: deepseek-(v3|r1(?!-distill|-0528-qwen))
  config:
    {architectures: [DeepseekV3ForCausalLM], model_type: deepseek_v3, num_attention_heads: 128,
     kv_lora_rank: 512, num_nextn_predict_layers: 1, moe_layer_freq: 1, topk_method: noaux_tc,
     scoring_func: sigmoid, max_position_embeddings: 163840}
kimi-k2:
  model: moonshotai/Kimi-K2-Thinking
  paths: kimi-k2
  config:
    {architectures: [DeepseekV3ForCausalLM], model_type: deepseek_v3, num_attention_heads: 64,
     num_key_value_heads: 64, kv_lora_rank: 512, num_nextn_predict_layers: 0, moe_layer_freq: 1,
     topk_method: noaux_tc, scoring_func: sigmoid, max_position_embeddings: 262144}
glm-4.5:
  model: zai-org/GLM-4.5
  paths: glm-4\.[567](?!v|-flash)
  config:
    {architectures: [Glm4MoeForCausalLM], model_type: glm4_moe, hidden_size: 5120, num_attention_heads: 96,
     num_key_value_heads: 8, head_dim: 128, num_nextn_predict_layers: 1, max_position_embeddings: 131072}
glm-5:
  model: zai-org/GLM-5
  paths: glm-5(\.1)?(?![.\d])
  config:
    {architectures: [GlmMoeDsaForCausalLM], model_type: glm_moe_dsa, num_attention_heads: 64,
     kv_lora_rank: 512, index_topk: 2048, num_nextn_predict_layers: 1, moe_layer_freq: 1,
     topk_method: noaux_tc, scoring_func: sigmoid, max_position_embeddings: 202752}
nemotron-3:
  model: nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-BF16
  paths: nemotron-3(\.5)?-(nano|super|lightning)
  config:
    {architectures: [NemotronHForCausalLM], model_type: nemotron_h, num_attention_heads: 32,
     num_key_value_heads: 2, head_dim: 128, hybrid_override_pattern: "MEM*E", num_hidden_layers: 5, n_groups: 8,
     mtp_hybrid_override_pattern: "*E", num_nextn_predict_layers: 1, max_position_embeddings: 262144}
step-3.5:
  model: stepfun-ai/Step-3.5-Flash
  paths: step-?3\.5-flash
  config:  # Its lists go on into the draft's three layers. Rotation does not reach a case, so it is even.
    {architectures: [Step3p5ForCausalLM], model_type: step3p5, num_attention_heads: 64, num_attention_groups: 8,
     head_dim: 128, sliding_window: 512, num_nextn_predict_layers: 3, max_position_embeddings: 262144,
     attention_other_setting: {attention_type: sliding_attention, num_attention_heads: 96, num_attention_groups: 8},
     layer_types: [&f full_attention, &w sliding_attention, *w, *w, *f, *w, *w, *w, *f, *w, *w, *w, *f, *w, *w, *w,
       *f, *w, *w, *w, *f, *w, *w, *w, *f, *w, *w, *w, *f, *w, *w, *w, *f, *w, *w, *w, *f, *w, *w, *w, *f, *w, *w,
       *w, *f, *w, *w, *w],
     rope_theta: &ones [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
       1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
     partial_rotary_factors: *ones, swiglu_limits: *ones, swiglu_limits_shared: null, moe_layers_enum: "3",
     moe_router_scaling_factor: 3.0, need_fp32_gate: true, use_moe_router_bias: true, use_head_wise_attn_gate: true}
mimo-7b:
  model: XiaomiMiMo/MiMo-7B-RL
  paths: mimo-7b
  config:  # A MiMo's own config class is in its repository, so a like one holds its keys.
    {architectures: [MiMoForCausalLM], model_type: qwen2, hidden_size: 4096, num_attention_heads: 32,
     num_key_value_heads: 8, head_dim: 128, num_nextn_predict_layers: 1, max_position_embeddings: 32768}
mimo-v2-flash:
  model: XiaomiMiMo/MiMo-V2-Flash
  paths: mimo-v2-flash
  config:
    {architectures: [MiMoV2FlashForCausalLM], model_type: llama, hidden_size: 4096, num_attention_heads: 64,
     num_key_value_heads: 4, head_dim: 192, v_head_dim: 128, swa_num_attention_heads: 64,
     swa_num_key_value_heads: 8, swa_head_dim: 192, swa_v_head_dim: 128, sliding_window: 128,
     sliding_window_size: 128, attention_chunk_size: 128, add_swa_attention_sink_bias: true,
     num_hidden_layers: 6, hybrid_layer_pattern: [0, 1, 1, 1, 1, 0], moe_layer_freq: [0, 0, 0, 0, 0, 0],
     layernorm_epsilon: 0.00001, max_position_embeddings: 262144}
