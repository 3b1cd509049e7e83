# With a breadth of 1, keeps only the tree's deepest path, and pads it as a chain.
patches:
  - target: sglang.srt.speculative.ngram_worker.NGRAMWorker._prepare_draft_tokens
    edits:
      - match: return req_drafts, mask
        prepend: |
          if self.topk == 1:
              trees, chains = mask.reshape(bs, stride, stride), np.zeros_like(req_drafts)
              for i, tree in enumerate(trees):
                  path = req_drafts.reshape(bs, stride)[i, tree[tree.sum(1).argmax()] > 0]
                  chains[i * stride : i * stride + len(path)] = path
              req_drafts, mask = chains, np.tril(np.ones_like(trees)).reshape(-1)
