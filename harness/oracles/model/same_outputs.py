"""Checks that a change leaves what a pair of models computes from one checkpoint as it was.

No other oracle sees a draft that is wrong in the same way for every request.
"""

from collections.abc import Iterator, Sequence

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.model.agreement import (
    ROUNDED,
    Plain,
    Question,
    bound_at,
    control,
)
from specdiff.harness.oracles.model.errors import FED, draft_errors, first_drafts, row_errors
from specdiff.harness.oracles.model.sensitivity import prompt_of
from specdiff.harness.trace.events import Answered
from specdiff.reports.records import OTHER_OUTPUTS

# The long ones pass any tiny window or chunk.
QUESTIONS = [
    *(Question(prompt_of(length), length, drafts=True) for length in (40, 33)),
    *(Question(prompt_of(length), drafts=True) for length in range(3, 13)),
]
LEAST_OTHER_PROPOSALS = 3  # One or two may be near ties.


def check_same_outputs(plain: Plain, before: Sequence[Answered], pair: tuple[str, str]) -> None:
    """`before` has the base's answers, and `pair` the names of the target and the draft."""
    bounds, (target, draft) = control(plain, QUESTIONS[0].prompt), pair
    for question, old in zip(QUESTIONS, before, strict=True):
        for row, size in enumerate(row_errors(plain(question).logprobs, old.logprobs)):
            if size > bounds.target and size > (bound := bound_at(plain, question, row)):
                subject = f"the target's logits after token {row} of a prompt"
                raise _changed("numeric", "target", target, _off(subject, size, bound))
    for question, old in _with_the_same_root(plain, before):
        for stage, size in draft_errors(first_drafts(plain(question)), first_drafts(old)):
            if stage == FED:
                raise _changed("draft", "draft", draft, "the draft is given other tokens")
            if size > bounds.draft and size > control(plain, question.prompt).draft:
                subject = f"the draft's outputs in its {stage}"
                raise _changed("draft", "draft", draft, _off(subject, size, bounds.draft))
    _check_proposals(plain, before, draft)


def _with_the_same_root(
    plain: Plain, before: Sequence[Answered]
) -> Iterator[tuple[Question, Answered]]:
    """Leaves out the prompts after which a near tie gave the draft another token."""
    for question, old in zip(QUESTIONS, before, strict=True):
        if _proposal(plain(question))[:1] == _proposal(old)[:1]:
            yield question, old


def _check_proposals(plain: Plain, before: Sequence[Answered], draft: str) -> None:
    """A block draft's last head shows only in its tokens."""
    other = by_rounding = 0
    for question, old in _with_the_same_root(plain, before):
        new = plain(question)
        other += _proposal(new) != _proposal(old)
        if first_drafts(new) != first_drafts(old):
            by_rounding += _proposal(new) != _proposal(plain(question._replace(change=ROUNDED)))
    if other >= LEAST_OTHER_PROPOSALS + 2 * by_rounding:
        found = f"the draft proposes other tokens after {other} of {len(QUESTIONS)} prompts"
        raise _changed("draft", "draft", draft, found)


def _proposal(answer: Answered) -> list[int]:
    return [token for verify in answer.batches[1:2] for token in verify.proposed]


def _off(subject: str, size: float, bound: float) -> str:
    return f"{subject} differ by {size:.3f} of their spread, where rounding explains {bound:.3f}"


def _changed(oracle: str, model: str, name: str, found: str) -> Violation:
    way_out = f"if that is meant, add `new_outputs: [{name}]` to a ledger"
    message = f"with the same checkpoint as on the base, {found}\n{way_out}"
    return Violation(oracle, f"{OTHER_OUTPUTS} from the {model}", message)
