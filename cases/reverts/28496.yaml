format: 1
bug: >-
  A request gets one hidden state for each verify, not one for each token, and in a batch
  another request's.
backend: fa3
oracle: tokens
case:
  {mode: loop, requests: [{prefix: 1, limit: 4, asks: [hidden_states]}], topk: 1, steps: 1,
   draft_tokens: 2, context_len: 10, pool: 16}
variants:
  - patches:
      - target: sglang.srt.managers.scheduler_components.batch_result_processor.SchedulerBatchResultProcessor.process_batch_result_decode
        edits:
          - match: start = i * stride
            prepend: stride = accept_len = 1
