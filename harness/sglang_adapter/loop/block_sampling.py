"""Checks what DFlash2's sampler, and the estimator of its acceptance, are told."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from torch import Tensor

from specdiff.harness.faults import Violation


def check_greedy_rows(worker: Any, batch: Any) -> None:
    """A draft that is greedy for a request that samples is lossless, but seldom accepted."""
    told = worker.draft_model.candidate_selector.greedy.tolist()
    for req, greedy in zip(batch.reqs, told, strict=False):
        if greedy != (req.sampling_params.top_k <= 1):
            how = (
                "is greedy for a request that samples" if greedy else "samples for a greedy request"
            )
            raise Violation("draft", "wrong draft sampling", f"the selector {how}")


@contextmanager
def checking_estimates() -> Iterator[None]:
    from sglang.srt.speculative.online_acceptance_estimator import OnlineAcceptanceEstimator

    observe = OnlineAcceptanceEstimator.observe

    def checked(estimator: object, **rows: Tensor) -> None:
        if len(counts := {len(tensor) for tensor in rows.values()}) > 1:
            message = f"the estimator learns from tensors of {sorted(counts)} requests"
            raise Violation("draft", "wrong statistic", message)
        observe(estimator, **rows)

    with mock.patch.object(OnlineAcceptanceEstimator, "observe", checked):
        yield
