"""Checks NGRAM's trees: each draft has occurred before, and the best match is among them."""

from collections import Counter
from collections.abc import Sequence

from specdiff.cases.algorithms.ngram import prompt_window, trie_depth
from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.drafts.base import TARGET, DraftOracle, Verify
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import (
    CorpusCleared,
    Forgot,
    LookedUp,
    OfTheCorpus,
    PromptsLeftOut,
    Ran,
    Received,
)
from specdiff.reference.drafts.ngrams import Ngrams
from specdiff.reference.speculation import ROOT, Tree

PADDING = 0  # What fills a tree for which too little was found.


class NgramOracle(DraftOracle):
    """The corpus must hold the window of each prompt that has been prefilled, and the last
    `trie_depth` tokens that each earlier step started from. It may hold all that came since."""

    def __init__(self, script: Script, counts: Counter[str]) -> None:
        super().__init__(script, counts)
        self._depth = trie_depth(script.case)
        self._may_hold, self._must_hold = Ngrams(self._depth), Ngrams(self._depth)
        self._holds_prompts, self._last_step = True, list[int]()
        self._lookups: list[LookedUp] = []  # since the last batch
        self._parents: dict[int, Sequence[int]] = {}  # in each request's last tree
        self._remembered: set[int] = set()  # the requests whose last match the corpus keeps

    def consulted(self, event: OfTheCorpus) -> None:
        if isinstance(event, PromptsLeftOut):
            self._holds_prompts = False
        elif isinstance(event, CorpusCleared):
            self._may_hold, self._must_hold = Ngrams(self._depth), Ngrams(self._depth)
            self._remembered.clear()
        elif isinstance(event, Forgot):
            self._remembered.difference_update(event.requests)
        else:
            self._lookups.append(event)
            self._parents[event.request] = event.parents
            self._remembered.add(event.request)

    def received(self, event: Received, length: int) -> None:
        super().received(event, length)
        text = self._script.generations[event.request].tokens(length + 1)
        self._may_hold.add(text[-prompt_window(self._case) - 1 :])
        # A decode server's window ends in the token that came with the request.
        self._must_hold.add(text[-prompt_window(self._case) : -1])

    def _add_prompt(self, text: list[int]) -> None:
        self._may_hold.add(text[-prompt_window(self._case) - 1 :])
        self._must_hold.add(text[:-1][-prompt_window(self._case) :])

    def _calls(self, width: int) -> list[tuple[int, int]]:
        return [(TARGET, width)]

    def ran(self, batch: Ran) -> None:
        if batch.requests and not batch.spans:
            self._check_lookups(batch)
        self._lookups.clear()
        super().ran(batch)
        for request, emitted in zip(batch.requests, batch.emitted, strict=True):
            text = self._script.generations[request].tokens(self._lengths[request] + 1)
            if not batch.spans:
                self._may_hold.add(text[-len(emitted) - self._depth :])
                self._must_hold.add(text[: -len(emitted)][-self._depth :])
            elif request != batch.unfinished and self._holds_prompts:
                self._add_prompt(text)

    def _check_lookups(self, batch: Ran) -> None:
        if skipped := set(batch.requests) - {lookup.request for lookup in self._lookups}:
            message = f"request {min(skipped)}'s drafts were not looked up in the corpus"
            raise Violation("draft", "wrong lookup", message)
        for request, tail, length in ((one.request, one.tail, one.length) for one in self._lookups):
            text = self._script.generations[request].tokens(self._lengths[request] + 1)
            # A match as long as the trie is deep has nothing after it.
            right = text[-max(len(tail), self._depth - 1) :]
            if (tail, length) != (right, len(text)):
                detail = f"{tail} as the end of {length} tokens, not {right} of {len(text)}"
                raise Violation("draft", "wrong lookup", f"request {request} looks up {detail}")
        if gone := self._remembered.difference(batch.requests, self._last_step):
            message = f"the corpus keeps a match for request {min(gone)}, which left two steps ago"
            raise Violation("draft", "leaked match", message)
        self._last_step = batch.requests

    def _check_step(self, step: Verify) -> None:
        (rows,) = step.calls
        generation, parents = self._script.generations[step.request], self._parents[step.request]
        tree = Tree(generation.nodes_of(step.length, rows, parents), [])
        self._check_verify(step, rows, tree)
        text = generation.tokens(step.length + 1)
        for node in tree.nodes[1:]:
            if node[-1] != PADDING and not self._may_hold.continues(text, node):
                detail = f"drafts {list(node)} after {text[-1]}, which has never occurred"
                raise Violation("draft", "invented draft", f"request {step.request} {detail}")
        matched = self._must_hold.longest_match(text)
        if self._case.topk == 1:  # With room for one branch, a shorter match may give a longer one.
            matched = min(matched, 1)
        if matched and not any(
            self._may_hold.continues(text, n, matched) for n in tree.children(ROOT)
        ):
            detail = f"drafts nothing that has followed {text[-matched:]}"
            raise Violation("draft", "missed match", f"request {step.request} {detail}")
