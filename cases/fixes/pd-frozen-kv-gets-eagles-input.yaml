# Builds the class that this worker takes.
patches:
  - target: sglang.srt.speculative.eagle_disaggregation.build_eagle_disagg_draft_input
    edits:
      - match: spec_info = EagleDraftInput(
        replacement: |
          from sglang.srt.speculative.frozen_kv_mtp_info import FrozenKVMTPDraftInput

          frozen = batch.spec_algorithm.is_frozen_kv_mtp()
          spec_info = (FrozenKVMTPDraftInput if frozen else EagleDraftInput)(
