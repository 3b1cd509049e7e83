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
    tensors: &eagle3 {names: {'^model\.': '', '^layers\.0': midlayer}}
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
    tensors: &nextn
      names: {'^model\.(decoder\.)?': 'model.layers.{depth}.', '^lm_head': 'model.layers.{depth}.shared_head.head'}
  glm_dsa_nextn: {algorithm: eagle, module: deepseek_nextn, tensors: &unknown {names: null}}
  deepseek_v4_nextn: {algorithm: eagle, tensors: *unknown}
  deepseek_v4_dspark: {algorithm: dspark, tensors: *unknown}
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
    tensors: {buffers: layer_scalar, scales: {q_norm: 0.06}}
  nemotron_h_mtp: {algorithm: eagle, tensors: *unknown}
  mimo_v2_nextn:
    algorithm: multi_layer
    tensors: {names: {'^model\.(mtp_block\.)?': 'model.mtp.layers.0.'}}
not_played: {}
