# Leaves XQA's query in the model's dtype. Apply it with xqa-without-draft-mask.
patches:
  - target: sglang.srt.layers.attention.trtllm_mha_backend.TRTLLMHAAttnBackend.forward_extend
    edits:
      - match: |
          or not forward_batch.forward_mode.is_target_verify()
