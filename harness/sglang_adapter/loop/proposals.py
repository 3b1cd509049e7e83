"""Checks what rejection sampling is told about the drafts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from sglang.srt.speculative import eagle_utils
from torch import Tensor

from specdiff.harness.faults import Violation

# The toy draft is sure of its token, and gives no other as much as this.
IMPOSSIBLE = 1e-12


@contextmanager
def checking_proposals() -> Iterator[None]:
    """A stale distribution biases the output, but not where a request leaves only one token."""
    sample = eagle_utils.chain_speculative_sampling_triton

    def checked(*, candidates: Tensor, draft_probs: Tensor, **others: object) -> Any:
        drafts = candidates[:, 1:, None].long()
        chances = draft_probs[: len(drafts), : drafts.shape[1]].gather(2, drafts)[..., 0]
        for row, depth in (~(chances > IMPOSSIBLE)).nonzero().tolist():
            told = f"the draft gave it the probability {chances[row, depth]:.2g}"
            message = f"row {row} of a verify has the draft {int(drafts[row, depth])}, but {told}"
            raise Violation("draft", "wrong draft distribution", message)
        return sample(candidates=candidates, draft_probs=draft_probs, **others)

    with mock.patch.object(eagle_utils, "chain_speculative_sampling_triton", checked):
        yield
