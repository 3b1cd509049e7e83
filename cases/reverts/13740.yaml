format: 1
bug: >-
  The tree mask is shorter than the padded batch that is planned.
backend: flashinfer
oracle: bounds
case:
  {mode: target_verify, requests: [{prefix: 1}], topk: 1, steps: 2, draft_tokens: 3, execution:
   graph, padding: 1}
variants:
  - patches:
      - target: sglang.srt.speculative.eagle_info.EagleVerifyInput.generate_attn_arg_prefill
        edits:
          - match: |
              if self.custom_mask.numel() < mask_numel:
            replacement: |
              if False:
