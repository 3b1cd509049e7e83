"""What holds for every algorithm: the target's rows, and that a verify accepts what it should."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import (
    Buffer,
    Idled,
    OfTheCorpus,
    Planned,
    Ran,
    Received,
    model_name,
)
from specdiff.harness.trace.suspect import Suspect
from specdiff.reference.generation import Keys
from specdiff.reference.rows import Row
from specdiff.reference.speculation import Tree

TARGET, DRAFT = 0, 1


class Verify(NamedTuple):
    """One request's part in a speculative step."""

    request: int
    length: int  # of its cached tokens, before the step
    calls: list[list[Row]]
    emitted: list[int]
    cap: int  # the most tokens that it may emit


class DraftOracle(ABC):
    """Checks each batch. A fault in `deferred` is raised last, so that it hides no other."""

    prefilled_drafts = 0  # how many draft models run after the target in a prefill
    memory: Planned  # as it is before the next batch

    def __init__(self, script: Script, counts: Counter[str]) -> None:
        self._script, self._case, self._counts = script, script.case, counts
        self._width = script.case.draft_tokens  # as a result states it
        self._lengths: dict[int, int] = {}
        self.deferred: Violation | None = None

    @abstractmethod
    def _calls(self, width: int) -> list[tuple[int, int]]:
        """The model calls of a step: for each, the model and its rows for one request."""

    @abstractmethod
    def _check_step(self, step: Verify) -> None: ...

    def _check_prefill(self, request: int, span: range, drafts: list[list[Row]]) -> None:  # noqa: B027
        """Checks the draft models' rows, if they take part in a prefill."""

    def _draft_keys(self, request: int, model: int, length: int) -> Keys:
        """What a draft model's cache must hold. By default, nothing."""
        return Keys(self._script.models.draft_layers)

    def stored(self, request: int, buffer: Buffer, length: int) -> Iterable[tuple[int, int]]:
        """The positions that later tokens will see in the buffer, each with its digest."""
        keys = self._keys(request, buffer.model, length)
        start, _ = keys.layers[buffer.layer].span(length, length + 1)
        return enumerate((digests[buffer.layer] for digests in keys.digests[start:]), start)

    def named_keys(self, request: int, buffer: Buffer) -> Iterable[tuple[int, str]]:
        """The digests that the request's tokens so far may have left in the buffer, in words."""
        keys = self._keys(request, buffer.model, self._lengths.get(request, 0))
        return ((own[buffer.layer], f"token {at}") for at, own in enumerate(keys.digests))

    def _keys(self, request: int, model: int, length: int) -> Keys:
        if model == TARGET:
            return self._script.generations[request].target_keys(length)
        return self._draft_keys(request, model, length)

    def with_true_spans(self, batch: Ran) -> Ran:
        """Under overlap, only the device knows where a running request goes on in a prefill."""
        if not batch.spans:
            return batch
        self._counts["mixed prefills"] += bool(batch.decoding)
        starts = {request: self._lengths[request] for request in batch.decoding}
        spans = [
            range(starts[request], starts[request] + 1) if request in starts else span
            for request, span in zip(batch.requests, batch.spans, strict=True)
        ]
        return replace(batch, spans=spans)

    def ran(self, batch: Ran) -> None:
        if not batch.requests:  # It must only leave the memory as it is.
            self._counts["idle batches"] += 1
        elif batch.spans:
            self._prefilled(batch, batch.spans)
        else:
            self._stepped(batch)

    def received(self, event: Received, length: int) -> None:
        """The request goes on from so many cached tokens, which another server has prefilled."""
        self._lengths[event.request] = length

    def consulted(self, event: OfTheCorpus) -> None:  # noqa: B027
        """Follows the corpus, if the algorithm has one."""

    def idled(self, batch: Idled) -> None:
        """A model's collectives wait for every rank, so an idle one must call it as often."""
        step = [model for model, _ in self._calls(self._case.draft_tokens)]
        wanted = Counter(range(1 + self.prefilled_drafts) if batch.prefilling else step)
        if "dp_coordination" in self._case.switches and batch.entries == Counter(step):
            return  # While one rank prefills, it may keep company with another that speculates.
        if batch.entries != wanted and not (batch.drafts_alone and batch.entries == {TARGET: 1}):
            told = [{model_name(m): n for m, n in side.items()} for side in (batch.entries, wanted)]
            message = "an idle rank made the calls {}, and the others {}".format(*told)
            raise Violation("draft", "idle model calls", message)

    def _prefilled(self, batch: Ran, spans: list[range]) -> None:
        _check_order(batch, list(range(1 + self.prefilled_drafts)))
        start = 0
        for request, span, emitted in zip(batch.requests, spans, batch.emitted, strict=True):
            generation = self._script.generations[request]
            target, *drafts = (call.rows[start : start + len(span)] for call in batch.calls)
            compare(request, "prefill", target, generation.target_rows(span.stop)[span.start :])
            self._check_prefill(request, span, drafts)
            self._lengths[request], start = span.stop, start + len(span)
            if request == batch.unfinished:
                self._counts["prefill chunks"] += 1
            else:
                self._check_emitted(request, emitted)
        self._counts["padded prefills"] += len(batch.calls[0].rows) > start

    def _stepped(self, batch: Ran) -> None:
        widths = range(1, self._case.most_draft_tokens + 1)
        if batch.width not in (widths if self._case.adaptive else [self._width]):
            raise Violation(
                "draft", "wrong width", f"a result says it verified {batch.width} tokens"
            )
        if not all(
            0 < cap <= batch.width if self._case.ragged else cap == batch.width
            for cap in batch.caps
        ):
            message = f"a verify of {batch.width} tokens has the lengths {batch.caps}"
            raise Violation("draft", "wrong width", message)
        for uncut, emitted, cap in zip(batch.uncut, batch.emitted, batch.caps, strict=False):
            if uncut < len(emitted) or uncut > len(emitted) < cap:
                message = f"a block that gave {len(emitted)} tokens is counted as giving {uncut}"
                raise Violation("draft", "wrong statistic", message)
        steps = self.rows_by_request(batch)
        for index, (request, emitted) in enumerate(zip(batch.requests, batch.emitted, strict=True)):
            self._check_step(
                Verify(request, self._lengths[request], steps[index], emitted, batch.caps[index])
            )
            self._counts["cut verifies"] += batch.caps[index] < batch.width
            self._lengths[request] += len(emitted)
            self._check_emitted(request, emitted)
            accepted = len(emitted) - ALGORITHMS[self._case.algorithm].sure_tokens
            self._counts[f"accepted {accepted}"] += 1
            self._counts["all accepted"] += accepted >= min(self._case.most_steps, batch.width - 1)
        used = (sum(len(step[at]) for step in steps) for at in range(len(batch.calls)))
        padded = (len(call.rows) > real for call, real in zip(batch.calls, used, strict=True))
        self._counts["padded replays"] += any(padded)
        self._counts[f"drafted {batch.width - 1} deep"] += self._case.adaptive

    def rows_by_request(self, batch: Ran) -> list[list[list[Row]]]:
        """For each request of a step, its rows in each call."""
        calls = self._calls(batch.width)
        _check_order(batch, [model for model, _ in calls])
        sizes = [
            batch.caps if self._case.compact and model == TARGET else [width] * len(batch.caps)
            for model, width in calls
        ]
        return [
            [
                call.rows[sum(size[:index]) : sum(size[: index + 1])]
                for call, size in zip(batch.calls, sizes, strict=True)
            ]
            for index in range(len(batch.requests))
        ]

    def _check_verify(self, step: Verify, rows: list[Row], tree: Tree) -> None:
        """Checks that the target verified this tree, in any order, and accepted the right path."""
        generation = self._script.generations[step.request]
        right_rows = generation.verify_rows(step.length, tree.nodes)
        compare(step.request, "verify", sorted(rows), sorted(right_rows))
        if step.emitted != (right := generation.accepted(step.length, tree)):
            message = f"request {step.request}'s verify gave {step.emitted}, not {right}"
            raise Violation(
                "tokens", "wrong acceptance", message, suspect=_emitted(step.emitted, right)
            )
        path = [tuple(right[:depth]) for depth in range(1, len(right))]
        self._counts["later branches"] += any(n != tree.children(n[:-1])[0] for n in path)

    def _check_accepted(self, step: Verify, rows: list[Row]) -> None:
        """Checks the accepted path's rows, where the reference cannot tell the whole tree."""
        generation = self._script.generations[step.request]
        for right in generation.target_rows(step.length + len(step.emitted))[step.length :]:
            if right not in rows and (alike := [row for row in rows if row[:-1] == right[:-1]]):
                compare(step.request, "verify", alike[:1], [right])

    def _check_emitted(self, request: int, emitted: list[int]) -> None:
        text = self._script.generations[request].tokens(self._lengths[request] + 1)
        if emitted != (right := text[-len(emitted) :]):
            message = f"request {request} got {emitted}, not {right}"
            raise Violation("tokens", "wrong token", message, suspect=_emitted(emitted, right))


def _emitted(tokens: list[int], right: list[int]) -> Suspect:
    """The first token that differs, or else the last."""
    pairs = list(zip_longest(tokens, right, fillvalue=-1))[: len(tokens)] or [(-1, -1)]
    wrong, due = next((pair for pair in pairs if pair[0] != pair[1]), pairs[-1])
    return Suspect("emitted", wrong=wrong, right=due)


def _check_order(batch: Ran, models: list[int]) -> None:
    if (called := [call.model for call in batch.calls]) != models:
        names = ", ".join(map(model_name, called))
        raise Violation("draft", "model calls", f"the models were called in the order {names}")


def compare(request: int, stage: str, rows: list[Row], right: list[Row]) -> None:
    def violation(cause: str, detail: str, suspect: Suspect | None = None) -> Violation:
        kind, message = stage.rstrip(" 0123456789"), f"request {request}'s {stage} {detail}"
        return Violation("draft", f"{cause} in {kind}", message, suspect=suspect)

    if len(rows) != len(right):
        raise violation("wrong size", f"has {len(rows)} tokens, not {len(right)}")
    for field in ("position", "token"):
        got, wanted = ([getattr(row, field) for row in side] for side in (rows, right))
        if got != wanted and (field == "token" or sorted(got) != sorted(wanted)):
            first = next(at for at in range(len(got)) if got[at] != wanted[at])
            shown = slice(max(0, first - 3), first + 5)
            detail = f"has {field}s {got[shown]}, not {wanted[shown]}"
            if field == "token":
                detail += f", at positions {[row.position for row in rows[shown]]}"
            # Sorted rows are out of step after one that differs.
            surplus, lacking = Counter(got) - Counter(wanted), Counter(wanted) - Counter(got)
            at = next((n for n in range(first, len(got)) if got[n] in surplus), first)
            due = wanted[at] if wanted[at] in lacking else next(iter(lacking), wanted[at])
            suspect = Suspect(field, request, row=rows[at], wrong=got[at], right=due)
            raise violation(f"wrong {field}", detail, suspect)
    for row, due_row in zip(rows, right, strict=True):
        where = f"at position {row.position}"
        if row.hidden != due_row.hidden:
            suspect = Suspect(
                "hidden", request, row=row, wrong=row.hidden[0], right=due_row.hidden[0]
            )
            raise violation("wrong hidden state", f"got a wrong hidden state {where}", suspect)
        if row != due_row:
            suspect = Suspect("seen", request, row=row, wrong=row.seen, right=due_row.seen)
            raise violation("wrong keys", f"attended to wrong keys {where}", suspect)
