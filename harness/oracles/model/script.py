"""The prompts and settings of a history on real classes, and which drafts are to be right."""

from collections.abc import Sequence
from dataclasses import replace

from specdiff.cases.case import Case
from specdiff.cases.choices import Chooser, SeededChooser
from specdiff.cases.models.configs import target_config
from specdiff.cases.models.tiny import END_TOKEN, MASK_TOKEN, text_of
from specdiff.harness.oracles.history.requests import Requests
from specdiff.reference.choosing import Choosing

_STRIDE = 37  # Odd, so that the likely text keeps to the grammar.
_BY_PARITY = (r"<[0-9]*[2468]>", r"<[0-9]*[1379]>")
# Enough to change the choice, which a likely token wins by about 3.
_PENALTIES = {"frequency": 0.83, "presence": 1.57, "repetition": 1.87}
_BIAS = 20.0
# No token spells the x, so the text never ends.
REGEXES = [f"({_BY_PARITY[first]}{_BY_PARITY[1 - first]})*x" for first in (0, 1)]


def likely_after(token: int) -> int:
    """The token that a seeded head favours, so that a right draft is known before the verify."""
    return (token + _STRIDE) % MASK_TOKEN


class ModelScript(Requests):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._tied = bool(text_of(target_config(case))["tie_word_embeddings"])
        for index, request in enumerate(case.requests):
            chooser = SeededChooser(case.seed, index)
            own = [chooser.integer(1, MASK_TOKEN - 1) for _ in range(request.prefix)]
            shared = self.prompts[0][: request.shared] if index else []
            self.prompts.append(prompt := shared + own[len(shared) :])
            likely = [prompt[-1]]
            for _ in range(max(request.stop, 4)):
                likely.append(self.after(likely[-1]))
            stop_len = 2 if "stop_text" in request.asks and "min_tokens" not in request.asks else 1
            self.stops.append(likely[1 : request.stop + 1][-stop_len:])
            choosing = self._choosing(request.asks, likely, chooser)
            if "min_tokens" in request.asks:
                held = self.stops[index][-1]
                choosing = replace(choosing, min_tokens=request.stop, stop_token=held)
            self.choosings.append(choosing)

    def after(self, token: int) -> int:
        return token if self._tied else likely_after(token)

    def stopped_after(self, index: int, output: Sequence[int]) -> int | None:
        ends = [at + 1 for at, token in enumerate(output) if token == END_TOKEN]
        return min(filter(None, (*ends, super().stopped_after(index, output))), default=None)

    def regex(self, index: int) -> str | None:
        first = self.choosings[index].first_parity
        return None if first is None else REGEXES[first]

    def drafts(
        self, request: int, position: int, tokens: list[int], parents: list[int]
    ) -> list[int]:
        """The verify's tokens, with the likely text on one path of any length from the root."""
        chooser = SeededChooser(self.case.seed, request, position)
        tokens, path = list(tokens), [chooser.integer(0, len(tokens) - 1)]
        while path[0]:
            path.insert(0, parents[path[0]])
        for node in path[1:]:
            tokens[node] = self.after(tokens[parents[node]])
        return tokens

    def _choosing(self, asks: Sequence[str], likely: list[int], chooser: Chooser) -> Choosing:
        """Makes every draw whatever is asked, so that shrinking one ask leaves the others."""
        bias, parity = ((chooser.pick(likely[1:]), -_BIAS),), chooser.integer(0, 1)
        return Choosing(
            **{ask: _PENALTIES[ask] for ask in asks if ask in _PENALTIES},  # type: ignore[arg-type]
            bias=bias if "bias" in asks else (),
            first_parity=parity if "grammar" in asks else None,
        )
