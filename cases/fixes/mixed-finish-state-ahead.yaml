# Counts the token for a request that ends in this step too.
patches:
  - target: sglang.srt.managers.scheduler_components.batch_result_processor.SchedulerBatchResultProcessor.process_batch_result_prefill
    edits:
      - match: |
          not req.finished()
          and batch.decoding_reqs
        replacement: batch.decoding_reqs
