format: 1
bug: >-
  A captured draft extend counts the new tokens as prefix too, and attends to them twice.
backend: triton
oracle: visibility
case:
  {mode: draft_extend_v2, requests: [{prefix: 1}], topk: 1, steps: 2, draft_tokens: 3, execution:
   graph}
variants:
  - patches:
      - target: sglang.srt.layers.attention.triton_backend.TritonAttnBackend._update_draft_extend_buffers
        edits:
          - match: |
              kv_lens = torch.clamp(seq_lens - extend_seq_lens, min=0).to(torch.int32)
            replacement: |
              kv_lens = seq_lens.to(torch.int32)
