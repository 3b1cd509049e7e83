"""How far two runs of a real model lie apart."""

import math
from collections.abc import Iterator, Sequence

import torch

from specdiff.harness.trace.events import Answered, DraftCall, Rows

Row = Sequence[float]


def error(got: Row, right: Row) -> float:
    """The RMS of the difference over the spread of `right`, with both centred."""
    if len(got) != len(right) or not len(got):
        return math.inf
    ours, theirs = torch.tensor(got), torch.tensor(right)
    return float(((ours - theirs).std() / theirs.std()).nan_to_num(math.inf, math.inf))


def row_errors(got: Rows, right: Rows) -> list[float]:
    return [error(ours, theirs) for ours, theirs in zip(got, right, strict=True)]


def first_drafts(answer: Answered) -> list[DraftCall]:
    """The draft's calls that lead to a fresh request's first verify."""
    prefill, *steps = answer.batches
    return prefill.drafts + [
        call for step in steps[:1] for call in step.drafts if call.stage == "step"
    ]


def draft_errors(got: list[DraftCall], right: list[DraftCall]) -> Iterator[tuple[str, float]]:
    """The error of each call, for as long as rounding has not given the two runs other tokens."""
    extends = {call.model: call for call in got if call.stage != "step"}
    for fresh in (call for call in right if call.stage != "step"):
        own = extends.get(fresh.model)
        if own and own.logits and fresh.logits:
            # An extend has a row for each token that the verify might have accepted.
            nearest = min(own.logits, key=lambda row: error(row, fresh.logits[-1]))
            yield own.stage, error(nearest, fresh.logits[-1])
            if _best(nearest) != _best(fresh.logits[-1]):
                return
    steps = ([call for call in calls if call.stage == "step"] for calls in (got, right))
    before: Rows = []
    for own, fresh in zip(*steps, strict=False):
        if own.tokens != fresh.tokens or _have_rival_parents(fresh.tokens, before):
            return
        before = fresh.logits
        for ours, theirs in ((own.logits, fresh.logits), (own.hidden, fresh.hidden)):
            if ours and len(ours) == len(theirs):
                yield "step", max(row_errors(ours, theirs))


def _have_rival_parents(tokens: list[int], before: Rows) -> bool:
    """Whether two branches of a tree offered one of these tokens, so that rounding chose."""
    if len(before) < 2:
        return False
    offered = torch.tensor(before).topk(len(before) + 1).indices.flatten().tolist()
    return any(offered.count(token) > 1 for token in tokens)


def _best(row: Row) -> int:
    return max(range(len(row)), key=row.__getitem__)
