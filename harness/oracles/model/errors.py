"""How far two runs of a real model lie apart."""

import math
from collections.abc import Iterator, Sequence

import torch

from specdiff.harness.trace.events import Answered, DraftCall, Rows

Row = Sequence[float]
FED = "tokens"
TIE = 0.02  # of the largest logit. SGLang may choose in the model's own precision.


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
    """The error of each call, for as long as rounding has not given the two runs other tokens.

    Other tokens that rounding does not explain have an infinite error, in the stage FED.
    """
    extends = {call.model: call for call in got if call.stage != "step"}
    before: tuple[Rows, Rows] | None = None  # the logits from which the next tokens are chosen
    for fresh in (call for call in right if call.stage != "step"):
        own, before = extends.get(fresh.model), ([], [])
        if own and own.logits and fresh.logits:
            # An extend has a row for each token that the verify might have accepted.
            nearest = min(own.logits, key=lambda row: error(row, fresh.logits[-1]))
            yield own.stage, error(nearest, fresh.logits[-1])
            if _best(nearest) != _best(fresh.logits[-1]):
                return
            before = [nearest], fresh.logits[-1:]
    steps = ([call for call in calls if call.stage == "step"] for calls in (got, right))
    for own, fresh in zip(*steps, strict=False):
        if own.tokens != fresh.tokens:
            if not (before and _may_choose_otherwise(*before, len(fresh.tokens))):
                yield FED, math.inf
            return
        if before and _have_rival_parents(fresh.tokens, before[1]):
            return
        before = own.logits, fresh.logits
        for ours, theirs in ((own.logits, fresh.logits), (own.hidden, fresh.hidden)):
            if ours and len(ours) == len(theirs):
                yield "step", max(row_errors(ours, theirs))


def _may_choose_otherwise(got: Rows, right: Rows, count: int) -> bool:
    """Whether two runs' logits leave the best `count` tokens, or their order, in doubt."""
    if not len(got) == len(right) == 1:  # They were not seen, or several branches compete.
        return True
    ours, theirs = torch.tensor(got[0]), torch.tensor(right[0])
    doubt = 2 * (ours - theirs).abs().max() + TIE * theirs.abs().max()
    return bool((-theirs.topk(count + 1).values.diff()).min() <= doubt)


def _have_rival_parents(tokens: list[int], before: Rows) -> bool:
    """Whether two branches of a tree offered one of these tokens, so that rounding chose."""
    if len(before) < 2:
        return False
    offered = torch.tensor(before).topk(len(before) + 1).indices.flatten().tolist()
    return any(offered.count(token) > 1 for token in tokens)


def _best(row: Row) -> int:
    return max(range(len(row)), key=row.__getitem__)
