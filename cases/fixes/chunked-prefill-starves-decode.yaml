# Retracts the last request too, while a request between two chunks holds slots.
patches:
  - target: sglang.srt.managers.scheduler.Scheduler.update_running_batch
    preamble: batch.shares_pool_with_a_chunk = self.chunked_req is not None
    edits: []
  - target: sglang.srt.managers.schedule_batch.retract_decode
    edits:
      - match: |
          if len(sorted_indices) <= 1 and not batch.check_decode_mem(
        prepend: |
          if getattr(batch, "shares_pool_with_a_chunk", False) and not batch.check_decode_mem(
              selected_indices=sorted_indices
          ):
              req = batch.reqs[sorted_indices.pop()]
              kept = _retract_victim(req, request_retirer=request_retirer, evict_for_req_count=0)
              (retracted_reqs if kept else reqs_to_abort).append(req)
      - match: |
          if len(sorted_indices) <= 1 and not batch.check_decode_mem(
        replacement: |
          if sorted_indices and not batch.check_decode_mem(
