"""Checks that faults in a pair of real models would show: lost keys, and idle tensors."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.cases.models.records import DRAFTS, TARGETS
from specdiff.cases.models.tiny import MASK_TOKEN
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.model.agreement import Bounds, Plain, Question
from specdiff.harness.oracles.model.errors import draft_errors, error, first_drafts
from specdiff.harness.trace.events import Answered

LOST_KEYS = {"target": "a lost key in the target", "draft": "a lost key in the draft"}
LENGTHS = (32, 16, 8, 4)  # of the prompts in which one key is lost
SHORT, PROMPTS = 6, 8
# What a change begins with. Some classes keep a copy of a tensor, which only loading renews.
CHANGED, MAGNIFIED, RELOADED = "changed ", "magnified ", "reloaded "


class LoadsOnlyOnce(Exception):
    """The class refuses a second checkpoint, so whether it keeps a copy cannot be told."""


def prompt_of(length: int, purpose: str = "") -> list[int]:
    chooser = SeededChooser(purpose, length)
    return [chooser.integer(1, MASK_TOKEN - 1) for _ in range(length)]


def longest_with_a_lost_key(plain: Plain, bounds: Bounds, *, has_draft: bool) -> dict[str, int]:
    """For each model, the longest prompt in which one lost key fails the oracle; 0 for none."""
    longest = dict.fromkeys(LOST_KEYS if has_draft else ["target"], 0)
    for length in LENGTHS:
        for model in [model for model, found in longest.items() if not found]:
            # In this order, and with a new prompt, the slot cannot hold the right key already.
            question = Question(prompt_of(length, model), drafts=True)
            lost, right = plain(question._replace(change=LOST_KEYS[model])), plain(question)
            if model == "draft":
                errors = [size for _, size in draft_errors(first_drafts(lost), first_drafts(right))]
            else:
                verifies = (batch for answer in (lost, right) for batch in answer.batches[1:2])
                roots = [(verify.tokens[0], verify.logits[0]) for verify in verifies]
                alike = len(roots) == 2 and roots[0][0] == roots[1][0]
                errors = [error(roots[0][1], roots[1][1])] if alike else []
            longest[model] = length if max(errors, default=0) > getattr(bounds, model) else 0
    return longest


def outputs_of(plain: Plain, change: str = "", length: int = SHORT) -> object:
    answer: Answered = plain(Question(prompt_of(length), drafts=True, change=change))
    return [(batch.logits, batch.drafts, list(batch.proposed)) for batch in answer.batches]


def long_outputs(plain: Plain) -> Iterator[object]:
    """Of prompts that pass any tiny window."""
    return (outputs_of(plain, length=LENGTHS[0] + more) for more in range(PROMPTS))


def check_each_tensor(case: Case, plain: Plain, parameters: Iterable[tuple[str, str]]) -> int:
    """`parameters` has each one's model and name. Returns how many were seen to matter."""
    of_target, of_draft = TARGETS[case.model].tensors.idle, DRAFTS[case.draft].tensors.idle
    excused = {"target": [of_target], "draft": [of_target, of_draft]}
    names = [
        f"{model} {name}"
        for model, name in parameters
        if not any(pattern and re.search(pattern, name) for pattern in excused[model])
    ]
    # Loading again may disturb what is derived from the weights, so it comes last.
    for name in (idle := [name for name in names if not _matters(plain, name)]):
        with suppress(LoadsOnlyOnce):
            if outputs_of(plain, RELOADED + name) == outputs_of(plain):
                model, tensor = name.split()
                message = f"the {model}'s {tensor} is loaded, but changing it changes no output"
                raise Violation("weights", f"idle tensor in the {model}", message)
    return len(names) - len(idle)


def _matters(plain: Plain, name: str) -> bool:
    """Some show only through a choice of token or expert, and so not on every prompt."""
    tries = [(CHANGED, SHORT), *((MAGNIFIED, SHORT + more) for more in range(PROMPTS))]
    return any(outputs_of(plain, how + name, n) != outputs_of(plain, "", n) for how, n in tries)
