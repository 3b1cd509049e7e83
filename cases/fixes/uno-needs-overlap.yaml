# Takes the argument that the scheduler passes when overlap is off.
patches:
  - target: sglang.srt.speculative.uno_worker_v2.UnoWorkerV2.forward_batch_generation
    edits:
      - match: on_publish=None,
        append: pp_proxy_tensors=None,
