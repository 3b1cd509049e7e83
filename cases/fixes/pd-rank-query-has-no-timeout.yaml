# Starts the waiting timeout as the request arrives, and stops it once its prefill rank is known.
patches:
  - target: sglang.srt.disaggregation.common.conn.CommonKVReceiver.__init__
    edits:
      - match: "self._prefill_wait_start: Optional[float] = None"
        replacement: "self._prefill_wait_start: Optional[float] = time.time()"
  - target: sglang.srt.disaggregation.common.conn.CommonKVReceiver.init
    edits:
      - match: self.prefill_dp_rank = prefill_dp_rank
        append: |
          self._prefill_wait_start = None
