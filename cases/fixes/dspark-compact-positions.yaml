# Copies the lengths out of the graph's buffer, which the next replay overwrites.
patches:
  - target: sglang.srt.speculative.dspark_components.dspark_verify.DsparkVerifyEpilogue.read_accept
    edits:
      - match: new_seq_lens=self.new_seq_lens_buf[:bs],
        replacement: new_seq_lens=self.new_seq_lens_buf[:bs].clone(),
