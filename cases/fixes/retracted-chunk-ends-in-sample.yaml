# Looks for the next token in the output too, which a retracted request prefills again.
patches:
  - target: sglang.srt.managers.schedule_batch._compute_chunked_req_next_prompt_token
    edits:
      - match: origin_ids = chunked_req.origin_input_ids
        replacement: origin_ids = [*chunked_req.origin_input_ids, *chunked_req.output_ids]
