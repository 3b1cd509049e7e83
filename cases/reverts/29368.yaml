format: 1
bug: >-
  Mamba2 starts a prefill from a blank state unless that prefill also takes a checkpoint.
backend: fa3
oracle: draft
case:
  {mode: loop, requests: [{prefix: 17, limit: 1}], topk: 1, steps: 1, draft_tokens: 2,
   context_len: 32, pool: 128, prefill_chunk: 16, state: mamba2}
variants:
  - patches:
      - target: sglang.srt.layers.attention.mamba.mamba2_metadata.Mamba2Metadata.prepare_mixed
        edits:
          - match: has_initial_states = context_lens_tensor > 0
            append: |
              if forward_batch.mamba_track_mask is not None:
                  has_initial_states &= forward_batch.mamba_track_mask[: len(has_initial_states)]
