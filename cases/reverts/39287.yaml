format: 1
bug: >-
  On a window layer, verify shortens the prefix, but gathers from its start and keeps the whole
  mask.
fixed_in: 1.0.1
backend: flashinfer
oracle: visibility
case:
  {mode: target_verify, requests: [{prefix: 2}], window: 1, topk: 1, steps: 1, draft_tokens: 2}
variants:
  - patches:
      - target: sglang.srt.speculative.eagle_info.EagleVerifyInput.generate_attn_arg_prefill
        preamble: window = None
        edits: []
