format: 1
bug: A prefill server hands on the target's last hidden state, where the decode server's draft needs its own.
backend: fa3
oracle: draft
case:
  {mode: loop, requests: [{prefix: 2, limit: 3}], topk: 1, steps: 2, draft_tokens: 3, context_len: 14,
   pool: 32, disaggregated: true}
variants:
  - patches:
      - target: sglang.srt.disaggregation.prefill.SchedulerDisaggregationPrefillMixin.process_batch_result_disagg_prefill
        edits:
          - match: req.hidden_states_tensor = draft_hidden_states_cpu[i].clone()
            replacement: |
              of_request = logits_output.hidden_states.split(batch.extend_lens)[i]
              req.hidden_states_tensor = of_request[-1].to("cpu", copy=True)
