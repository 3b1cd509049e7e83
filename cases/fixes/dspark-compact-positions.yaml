# Copies the lengths out of the graph's buffer, which the next replay overwrites.
patches:
  - target: sglang.srt.speculative.dspark_components.dspark_verify.TargetVerifyExecutor.accept_and_finalize
    edits:
      - match: return self.verify_epilogue.read_accept(bs)
        replacement: |
          accept = self.verify_epilogue.read_accept(bs)
          return msgspec.structs.replace(accept, new_seq_lens=accept.new_seq_lens.clone())
