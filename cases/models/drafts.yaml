# The kinds of draft, most by the name of their file in srt/models. docs/models.md describes each key.
played:
  ngram: {algorithm: ngram, module: ""}
  standalone:
    algorithm: standalone
    module: llama
    config: &llama
      {architectures: [LlamaForCausalLM], model_type: llama, num_hidden_layers: 1, num_attention_heads: 4,
       num_key_value_heads: 2, head_dim: 128, rope_parameters: {rope_type: default, rope_theta: 10000.0}}
  llama_eagle:
    algorithm: eagle
    config: {<<: *llama, architectures: [LlamaForCausalLMEagle]}
    tensors: &bare {names: {'^model\.': ''}}
    options:
      two_layers: {num_hidden_layers: 2}
  qwen2_eagle:
    algorithm: eagle
    config: {<<: *llama, architectures: [Qwen2ForCausalLMEagle], model_type: qwen2}
    tensors: *bare
  llama_eagle3:
    algorithm: eagle3
    config: {<<: *llama, architectures: [LlamaForCausalLMEagle3], draft_vocab_size: 256}
    tensors: &eagle3
      names: {'^model\.': '', '^layers\.0': midlayer}
      idle: 'layers\.[1-9]\.input_layernorm'  # It is the embedding's, which only the first layer takes.
    options:
      two_layers: {num_hidden_layers: 2}
      fc_norm: {fc_norm: true}
      norm_before_fc: {norm_before_fc: true}
      norm_output: {norm_output: true}
      fc_bias: {bias: true}
      hot_tokens: {draft_vocab_size: 128}
      yarn: &yarn
        rope_parameters: {rope_type: yarn, factor: 4.0, original_max_position_embeddings: 2048}
  kimi_k25_eagle3:
    algorithm: eagle3
    config:
      {architectures: [Eagle3DeepseekV2ForCausalLM], model_type: deepseek_v3, num_hidden_layers: 1,
       num_attention_heads: 64, num_key_value_heads: 64, kv_lora_rank: 512, q_lora_rank: 1536,
       draft_vocab_size: 256}
    tensors: *eagle3
  dflash:
    algorithm: dflash
    config: &block
      {<<: *llama, architectures: [DFlashDraftModel], model_type: qwen3, num_hidden_layers: 2}
    options: &block_options
      yarn: *yarn
      biases: {attention_bias: true}
      gemma_norm: {use_gemma_norm: true}
      partial_rope: {partial_rotary_factor: 0.5}
      interleaved_rope: {rope_is_neox_style: false}
      sinks: {dflash_config: {attention_sink_bias: true}}
      value_scale: {dflash_config: {attention_value_scale: 0.5}}
      convolution: {dflash_config: {conv_kernel_size: 2, conv_group_size: 16}}
      causal: {is_causal: true}
      sliding: {layer_types: [sliding_attention, full_attention], sliding_window: 8, use_sliding_window: true}
  dflash2:
    algorithm: dflash
    module: dflash
    config:
      {<<: *block, architectures: [DFlash2DraftModel],
       dflash_config: {conv_kernel_size: 2, conv_group_size: 16, selector_rank: 64, selector_top_k: 8}}
    options:
      long_convolution: {dflash_config: {conv_kernel_size: 3}}
  dspark:
    algorithm: dspark
    config: {<<: *block, architectures: [DSparkDraftModel], markov_rank: 64, markov_head_type: vanilla}
    options:
      yarn: *yarn
      gated_markov: {markov_head_type: gated}
      rnn_markov: {markov_head_type: rnn}
      convolution: {dflash_config: {conv_kernel_size: 2, conv_group_size: 16}}
  deepseek_nextn:
    algorithm: eagle
    needs: {num_nextn_predict_layers: 1}
    tensors: &nextn
      names: {'^model\.(decoder\.)?': 'model.layers.{depth}.', '^lm_head': 'model.layers.{depth}.shared_head.head'}
  glm_dsa_nextn: {algorithm: eagle, module: deepseek_nextn, tensors: &unknown {names: null}}
  deepseek_v4_nextn: {algorithm: eagle, tensors: *unknown}
  deepseek_v4_dspark:
    algorithm: dspark
    needs: {dspark_block_size: 5, dspark_markov_rank: 256, dspark_noise_token_id: 254, dspark_target_layer_ids: [1, 2, 3]}
    tensors: *unknown
  qwen3_moe_mtp:
    algorithm: eagle
    tensors: {names: {'^(model\.)?(?!lm_head|embed|model)': 'mtp.'}}
  qwen3_next_mtp:
    algorithm: eagle
    tensors: &qwen_mtp
      names:
        '(layers\.\d+)\.([qkvo]_(proj|norm))': '\1.self_attn.\2'
        'shared_experts': shared_expert
        '^(model\.)?(?!lm_head|embed|model)': 'mtp.'
  qwen3_5_mtp: {algorithm: eagle, tensors: *qwen_mtp}
  qwen4_exp_mtp: {algorithm: eagle, tensors: *unknown}
  gemma4_mtp:
    algorithm: frozen_kv_mtp
    config:
      architectures: [Gemma4AssistantForCausalLM]
      model_type: gemma4_assistant
      backbone_hidden_size: 5376
      use_ordered_embeddings: false
      text_config:
        {model_type: gemma4_text, num_hidden_layers: 2, layer_types: [sliding_attention, full_attention],
         num_kv_shared_layers: 2, num_attention_heads: 32, num_key_value_heads: 16, head_dim: 256,
         num_global_key_value_heads: 4, global_head_dim: 512, attention_k_eq_v: true, sliding_window: 1024,
         hidden_size_per_layer_input: 0, vocab_size_per_layer_input: 0}
    tensors: {buffers: layer_scalar, idle: k_norm, scales: {q_norm: 0.06}}  # Its keys are the target's.
  nemotron_h_mtp: {algorithm: eagle, tensors: *unknown}
  mimo_v2_nextn:
    algorithm: multi_layer
    tensors: {names: {'^model\.(mtp_block\.)?': 'model.mtp.layers.0.'}}
  glm4_moe_nextn: {algorithm: eagle, tensors: *nextn}
  glm4_moe_lite_nextn:
    algorithm: eagle
    tensors: *nextn
  mimo_mtp:
    algorithm: eagle
    tensors: {names: {'^model\.(?!embed)(mtp_block\.)?': 'model.mtp_layers.0.'}}
  mistral_eagle:
    algorithm: eagle
    config: {<<: *llama, architectures: [MistralForCausalLMEagle], model_type: mistral, sliding_window: null}
    tensors: &mistral
      names:
        {'^model\.': '', embed_tokens: tok_embeddings, lm_head: output, '^fc': eagle_linear, self_attn: attention,
         input_layernorm: attention_norm, post_attention_layernorm: ffn_norm, _a_layernorm: _a_norm,
         '\b(q|k|v|o|q_a|q_b|kv_a|kv_b)_proj': 'w\1', gate_proj: w1, down_proj: w2, up_proj: w3, mlp: feed_forward}
  mistral_large_3_eagle:
    algorithm: eagle
    config:
      {architectures: [MistralLarge3ForCausalLMEagle], model_type: deepseek_v3, num_hidden_layers: 1,
       num_attention_heads: 128, num_key_value_heads: 128, kv_lora_rank: 512, q_lora_rank: 1536,
       first_k_dense_replace: 1, moe_layer_freq: 1}
    tensors: *mistral
  ernie4_eagle:
    algorithm: eagle
    tensors: {names: {'(mtp_\w+)': '\1.0'}}
  exaone_moe_mtp:
    algorithm: eagle
    tensors: {names: {'^(model\.)?(?!lm_head|embed|model)': 'mtp.'}}
  bailing_moe_nextn:
    algorithm: eagle
    tensors:
      names: {'^model\.(?!word)(decoder\.)?': 'model.layers.{depth}.', q_norm: query_layernorm, k_norm: key_layernorm}
  hunyuan_v3_nextn:
    algorithm: eagle
    tensors:
      names: {'^model\.(?!embed)(decoder\.)?': 'model.layers.{depth}.', 'shared_head\.norm': final_layernorm,
              'mlp\.gate\.': mlp.router.gate.}
  iquest_q1_mtp:
    algorithm: eagle
    config:
      {architectures: [IQuestQ1MTP], model_type: iquest_q1_mtp, num_hidden_layers: 1, num_target_layers: 2,
       num_attention_heads: 48, num_key_value_heads: 8, head_dim: 128, num_experts: 256, sliding_window: 512}
    tensors:
      names: {'^model\.': '', '^mtp_layer': mtp, w13_weight: fc, w2_weight: proj, 'gate\.weight': router.weight}
      whole: experts
  longcat_flash_nextn:
    algorithm: eagle
    tensors:
      names: {'^model\.(?!embed|final)(decoder\.)?': 'model.layers.0.', '^model': model.mtp, final_layernorm: norm,
              '\b([eh]norm)': '\1.m', '\bmlp': transformer_layer.mlp}
      converted: _a_layernorm  # They take the scales of the latents.
  step3p5_mtp:
    algorithm: multi_layer
    where: steps<4  # Its checkpoints have three layers, and no server starts with more steps.
    tensors:
      names: {'^model\.(?!embed)(mtp_block\.)?': 'model.layers.{depth}.', '^lm_head': 'model.layers.{depth}.shared_head.output',
              'shared_head\.head': shared_head.output, shared_head: transformer.shared_head}
  gigachat4_mtp:
    algorithm: eagle
    where: topk=1
    tensors: &gigachat
      names: {'^model\.(decoder\.)?': 'model.layers.{depth}.', _lowrank: _projection, attn_gate: gate_proj}
  gigachat35_mtp:
    algorithm: multi_layer
    needs: {num_nextn_predict_layers: 4}  # One for each step.
    tensors: *gigachat
  gigachat4_dflash2:
    algorithm: dflash
    config:
      {architectures: [GigaChat4DFlash2DraftModel], model_type: gigachat4, num_hidden_layers: 2,
       layer_types: [full_attention, full_attention], num_attention_heads: 64, num_key_value_heads: 64,
       kv_lora_rank: 512, q_lora_rank: 1536,
       dflash_config: {attention_mode: mla, conv_kernel_size: 2, conv_group_size: 16, selector_rank: 64,
                       selector_top_k: 8}}
    tensors: {names: {_lowrank: _projection, attn_gate: gate_proj}}
  lfm2_dspark:
    algorithm: dspark
    config:
      {<<: *block, architectures: [Lfm2DSparkDraftModel], head_dim: 64, rope_is_neox_style: false, markov_rank: 64,
       markov_head_type: vanilla}
  dspark_minimax:
    algorithm: dspark
    config:
      {<<: *llama, architectures: [DSparkMiniMaxDraftModel], num_hidden_layers: 2, use_gemma_norm: true,
       use_qk_norm: true, qk_norm_type: per_head, rotary_dim: 64, partial_rotary_factor: 0.5, hidden_act: swigluoai,
       swiglu_alpha: 1.702, swiglu_limit: 7.0, dflash_config: {num_hidden_layers: 2}, dspark_use_dense_ffn: true,
       dspark_ffn_hidden_size: 12288, dspark_block_size: 2, dspark_markov_rank: 64, dspark_noise_token_id: 0}
    tensors: {names: {'^norm': final_norm, '^': language_model.model.dspark.}}
  dspark_mla:
    algorithm: dspark
    config:  # What SGLang makes of a Mistral Large 4's, whose checkpoint holds this draft.
      {architectures: [MistralLarge4DSparkModel], model_type: deepseek_v3, num_hidden_layers: 2, is_causal: false,
       layer_types: [full_attention, full_attention], num_attention_heads: 32, num_key_value_heads: 32,
       kv_lora_rank: 512, markov_rank: 64, markov_head_type: vanilla, sample_from_anchor: true,
       dspark_draft_input: shared, softmax_tanh_gating: 30.0, <<: *yarn}
    tensors:
      names:
        {self_attn: attention, input_layernorm: attention_norm, post_attention_layernorm: ffn_norm,
         _a_layernorm: _a_norm, '\b(q|o|kv_a|kv_b)_proj': 'w\1', gate_proj: w1, down_proj: w2, up_proj: w3,
         mlp: feed_forward, '^fc': target_projection, '^hidden_norm': target_norm, '^norm': final_norm,
         markov_w1: embedding, markov_w2: output, '^': mtp_dspark.backbone.,
         'backbone\.markov_head': autoregressive_head}
  ling_v3_dspark:
    algorithm: dspark
    config:
      {architectures: [LingV3ForCausalLMDSparkMLA], model_type: bailing_hybrid, num_hidden_layers: 2,
       attention_type: 1, num_attention_heads: 32, num_key_value_heads: 32, kv_lora_rank: 512, q_lora_rank: 1536,
       gated_attention_proj_granularity_type: head_wise, num_experts: 256, moe_intermediate_size: 768,
       moe_router_enable_expert_bias: true, score_function: sigmoid, markov_rank: 64, markov_head_type: vanilla}
    tensors:
      names: {'^norm': final_layernorm, o_proj: dense}
not_played:
  dots3_nextn: Not tried. Its target has sparse attention, which needs a GPU.
  ernie55_dspark: Not tried. Its target has compressed and sparse attention, which need a GPU.
  ernie55_nextn: Not tried. It and its target have sparse attention, which needs a GPU.
  glm5_next_nextn: Not tried. Its target has sparse attention, which needs a GPU.
  glm_ocr_nextn: Not tried. Its target is a vision model, and no case has an image.
  hunyuan_v4_nextn: Not tried. Its target has sparse attention, which needs a GPU.
  inkling2_mtp: Not tried. SGLang derives it from an Inkling 2 target, which has no record.
  nemotron_shortcut_mtp: Not tried. Its target's config class is only in its repository.
