"""Checks that a history's logits, tokens and drafts agree with the plain server's."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import torch

from specdiff.cases.choices import SeededChooser
from specdiff.cases.models.tiny import END_TOKEN
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.model.errors import (
    FED,
    TIE,
    draft_errors,
    error,
    first_drafts,
    row_errors,
)
from specdiff.harness.oracles.model.played import Choice, Played, Step
from specdiff.harness.oracles.model.script import ModelScript
from specdiff.harness.trace.events import Answered, Sent
from specdiff.harness.trace.suspect import Suspect

# An error fails past this many times the control's largest.
MARGIN = 4
MOST_STEPS = 5  # of a history, whose drafts are compared
SCORED = 64  # of a long prompt, the last tokens
UNDERFLOW = -80.0  # Below this logprob, float32 may have rounded the probability to zero.
ROUNDED, SECOND_LOOKS = "rounded embeddings", 4


class Question(NamedTuple):
    prompt: list[int]
    scored: int = 0  # how many of its last tokens get logprobs
    drafts: bool = False  # whether it goes on to a verify
    change: str = ""


class Plain(Protocol):
    def __call__(self, question: Question) -> Answered: ...


class Bounds(NamedTuple):
    target: float
    draft: float


def control(plain: Plain, text: list[int]) -> Bounds:
    """Changing the embeddings' last bits rounds everything anew, as another kernel does."""
    question = Question(text, min(len(text), SCORED), drafts=True)
    usual, rounded = plain(question), plain(question._replace(change=ROUNDED))
    target = max(row_errors(rounded.logprobs, usual.logprobs))
    drafts = (size for _, size in draft_errors(first_drafts(rounded), first_drafts(usual)))
    bounds = Bounds(MARGIN * target, MARGIN * max([target, *drafts]))
    if not math.isfinite(bounds.draft):  # Anything would be within it.
        model = "draft" if math.isfinite(target) else "target"
        message = f"on the plain server, the {model}'s outputs are not finite, or all alike"
        raise Violation("numeric", f"no finite outputs from the {model}", message)
    return bounds


def bound_at(plain: Plain, question: Question, row: int) -> float:
    """A control for one token, since a few texts make far more of rounding than most."""
    rounded = (plain(question._replace(change=f"{ROUNDED} {n}")) for n in range(SECOND_LOOKS))
    return MARGIN * max(error(one.logprobs[row], plain(question).logprobs[row]) for one in rounded)


class Agreement:
    def __init__(self, script: ModelScript, played: Played, counts: Counter[str]) -> None:
        self._script, self._played, self._counts = script, played, counts
        self.headroom = 1.0  # the unused share of the bounds

    def check(self, plain: Plain, bounds: Bounds) -> None:
        questions = {}
        for request in (r for r, output in list(self._played.received.items()) if output):
            text, asks = self._played.text(request), self._script.case.requests[request].asks
            outputs = len(self._played.received[request])
            scored = len(text) - 1 if "logprobs" in asks else min(len(text) - 1, outputs + SCORED)
            questions[request] = Question(text[:-1], scored)
        answers = {request: plain(question) for request, question in questions.items()}
        choices = [(r, choice) for r in answers for choice in self._on_the_text(r)]
        for request, choice in sorted(choices, key=lambda pair: pair[1].tick):
            self._check_choice(request, choice, plain, questions[request], bounds.target)
        for request, answer in answers.items():
            self._check_outputs(request, answer, bounds.target)
        for step in self._sample_of_steps():
            prompt = self._played.text(step.request)[: step.position]
            self._check_draft(step, plain(Question(prompt, drafts=True)), bounds.draft)

    def _on_the_text(self, request: int) -> Iterator[Choice]:
        """Leaves out what a late result computed and the request never had."""
        text = self._played.text(request)
        for choice in self._played.choices[request]:
            own = text[choice.position + 1 - len(choice.path) : choice.position + 1]
            if choice.position < len(text) - 1 and own == choice.path:
                yield choice

    def _within(self, size: float, bound: float) -> bool:
        self.headroom = min(self.headroom, 1 - size / bound if bound else 0)
        return size <= bound

    def _check_choice(
        self, request: int, choice: Choice, plain: Plain, question: Question, bound: float
    ) -> None:
        right = plain(question)
        if (at := choice.position - len(right.prompt)) < -len(right.logprobs):
            return
        self._counts["logits compared"] += 1
        if (size := error(choice.logits, right.logprobs[at])) > bound:
            bound = max(bound, bound_at(plain, question, at))
        if not self._within(size, bound):
            subject = f"request {request}'s logits after token {choice.position}"
            message = f"{subject} {_off(size, bound)} one eager prefill of its text"
            cause = f"wrong logits in the target's {choice.stage}"
            raise _violation("numeric", cause, message, choice.tick)

    def _check_outputs(self, request: int, right: Answered, bound: float) -> None:
        prompt, output = self._script.prompts[request], self._played.received[request]
        own = {choice.position: choice for choice in self._on_the_text(request)}
        rows = torch.tensor(right.logprobs)
        # A single logit errs by a few times the RMS.
        slack = float(3 * bound * rows.std(1).max())
        for index, token in enumerate(output):
            choice = own.get(len(prompt) + index - 1)
            logits = torch.tensor(choice.logits) if choice else rows[index - len(output)]
            choosing = self._script.choosings[request]
            adjusted = choosing.adjusted(logits, output[:index]).clone()
            if index < choosing.min_tokens:
                adjusted[END_TOKEN] = -torch.inf
            rows[index - len(output)] = adjusted.log_softmax(0)  # as the request is sent them
            gap = float(adjusted.max() - adjusted[token])
            if not gap <= (TIE * float(logits.abs().max()) if choice else slack):
                detail = f"is {token}, whose logit lies {gap:.2f} under {int(adjusted.argmax())}'s"
                message = f"request {request}'s output token {index} {detail}"
                raise _violation("tokens", "wrong output", message, choice.tick if choice else -1)
        sent, asks = self._played.messages[request], self._script.case.requests[request].asks
        if sent and "logprobs" in asks:
            self._check_logprobs(request, sent, rows, slack)
        if sent and "hidden_states" in asks:
            self._check_hidden_states(request, sent[-1], right, bound)

    def _check_logprobs(
        self, request: int, messages: Sequence[Sent], rows: torch.Tensor, slack: float
    ) -> None:
        prompt = self._script.prompts[request]
        sent = [pairs for message in messages for pairs in message.logprobs]
        due, first = sum(len(message.tokens) for message in messages), len(prompt) - 1
        if self._script.asks_prompt_logprobs(request) and self._played.place.role != "decode":
            given = zip(messages[0].prompt_logprobs, prompt[1:], strict=False)
            sent, due, first = [[pair] for pair in given] + sent, due + first, 0
        if len(sent) != due:
            message = f"request {request} was sent {len(sent)} logprobs with {due} tokens"
            raise _violation("tokens", "missing logprobs", message, messages[-1].tick)
        self._counts["logprobs"] += due
        for position, pairs in enumerate(sent, first):
            for logprob, token in pairs:
                right = float(rows[position, token])
                if not abs(max(logprob, UNDERFLOW) - max(right, UNDERFLOW)) <= slack:
                    detail = f"after token {position} is {logprob:.3f}, not {right:.3f}"
                    message = f"request {request}'s logprob of {token} {detail}"
                    raise _violation("tokens", "wrong logprobs", message, messages[-1].tick)

    def _check_hidden_states(self, request: int, last: Sent, right: Answered, bound: float) -> None:
        outputs = len(self._played.received[request])
        if last.finish and len(last.hidden_rows) != outputs:
            detail = f"was sent {len(last.hidden_rows)} hidden states with {outputs} tokens"
            raise _violation("tokens", "missing hidden states", f"request {request} {detail}", -1)
        self._counts["hidden states"] += len(last.hidden_rows)
        for index, rows in enumerate(zip(last.hidden_rows, right.hidden[-outputs:], strict=False)):
            if not (size := error(*rows)) <= bound:
                subject = f"request {request}'s hidden states for output token {index}"
                message = f"{subject} {_off(size, bound)} one eager prefill of its text"
                raise _violation("tokens", "wrong hidden state", message, last.tick)

    def _sample_of_steps(self) -> list[Step]:
        """Each request's last step, which rests on all the others, and then any."""
        steps = [
            step
            for step in self._played.steps
            if step.calls and self._played.text(step.request)[step.position :][:1] == [step.root]
        ]
        last = {step.request: step for step in steps}.values()
        others = SeededChooser(self._script.case.seed).shuffled([s for s in steps if s not in last])
        return sorted([*last, *others][:MOST_STEPS], key=lambda step: step.tick)

    def _check_draft(self, step: Step, fresh: Answered, bound: float) -> None:
        if [batch.tokens[0] for batch in fresh.batches[1:2]] != [step.root]:
            return  # A penalty, a grammar or a near tie gave the request another token.
        for stage, size in draft_errors(step.calls, first_drafts(fresh)):
            self._counts["drafts compared"] += 1
            if stage == FED:
                place = f"after request {step.request}'s token {step.position}"
                message = f"{place}, the draft is given other tokens than for a fresh request"
                raise _violation("draft", "wrong logits in the draft's choice", message, step.tick)
            if not self._within(size, bound):
                subject = (
                    f"the draft's outputs after request {step.request}'s token {step.position}"
                )
                message = f"{subject} {_off(size, bound)} those for a fresh request with its text"
                cause = f"wrong logits in the draft's {stage}"
                raise _violation("draft", cause, message, step.tick)


def _off(size: float, bound: float) -> str:
    return f"differ by {size:.3f} of their spread, where rounding explains {bound:.3f}, from"


def _violation(oracle: str, cause: str, message: str, tick: int) -> Violation:
    placed = f"at tick {tick}, {message}" if tick >= 0 else message
    return Violation(
        oracle, cause, placed, suspect=Suspect("end", tick=tick) if tick >= 0 else None
    )
