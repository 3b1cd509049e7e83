# The attention settings of each family's config.json. `paths` finds the family in --model-path.
llama3:
  paths: llama-?3
  config: {num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128}  # 8B
qwen3:
  paths: qwen3
  config: {num_attention_heads: 32, num_key_value_heads: 8, head_dim: 128}  # 8B
gpt-oss:
  paths: gpt-oss
  config:
    {model_type: gpt_oss, num_attention_heads: 64, num_key_value_heads: 8, head_dim: 64,
     sliding_window: 128}
llama4:
  paths: llama-?4
  config:
    {num_attention_heads: 40, num_key_value_heads: 8, head_dim: 128, attention_chunk_size: 8192}
gemma2:
  paths: gemma-?2-
  config:  # 9B
    {model_type: gemma2, num_attention_heads: 16, num_key_value_heads: 8, head_dim: 256,
     sliding_window: 4096, attn_logit_softcapping: 50}
gemma3:
  paths: gemma-?3-
  config:  # 27B
    {model_type: gemma3_text, num_attention_heads: 32, num_key_value_heads: 16, head_dim: 128,
     sliding_window: 1024}
deepseek:
  paths: deepseek-(v3|r1(?!-distill))
  config: {num_attention_heads: 128, kv_lora_rank: 512}
