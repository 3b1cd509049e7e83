"""Says which tokens a wrong digest is made of."""

from collections.abc import Iterator
from itertools import accumulate

from specdiff.harness.oracles.history.drafts.base import TARGET, DraftOracle
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Buffer, Ran
from specdiff.harness.trace.suspect import Suspect
from specdiff.reference.rows import Row
from specdiff.reference.toy_models import PRIME, digest, key_in_layer

Names = dict[int, str]  # by digest
# A digest has few enough values that a search of more rows than this would match by chance.
MOST_ROWS = 512


class Naming:
    """A token is named by its place in a request's text, and any other row by its id."""

    def __init__(self, script: Script, draft: DraftOracle) -> None:
        self._script, self._draft = script, draft
        self._rows: list[tuple[int, Row]] = []  # each with its model

    def ran(self, batch: Ran) -> None:
        self._rows += [(call.model, row) for call in batch.calls for row in call.rows]
        del self._rows[:-MOST_ROWS]

    def what_was_seen(self, suspect: Suspect) -> str:
        """One more line for the message, or none."""
        match suspect:
            case Suspect("contents", buffer=Buffer() as buffer):
                names = self._keys(suspect.request, buffer) | {0: "nothing"}
                return f"\nit holds {names.get(suspect.wrong, 'a key that no token has')}"
            case Suspect("seen", row=Row() as row):
                return f"\n{self._difference(suspect, row)}"
            case Suspect("hidden", row=Row()):
                wrong, right = map(self._state, (suspect.wrong, suspect.right))
                return f"\nit got {wrong}, not {right}" if wrong != right else ""
        return ""

    def _keys(self, request: int, buffer: Buffer) -> Names:
        """Later entries win, so the likeliest come last."""
        models, names = self._script.models, Names()
        for row in (row for model, row in self._rows if model == buffer.model):
            own = models.draft_key(*row[:3]) if buffer.model else models.target_key(*row[:2])
            names[digest(key_in_layer(own, buffer.layer))] = _by_id(row)
        for other in sorted(range(len(self._script.prompts)), key=request.__eq__):
            whose = "" if other == request else f"request {other}'s "
            names |= {key: whose + name for key, name in self._draft.named_keys(other, buffer)}
        return names

    def _difference(self, suspect: Suspect, row: Row) -> str:
        gained = (suspect.wrong - suspect.right) % PRIME
        for buffers, where in self._layers(row):
            names = _in_all([self._keys(suspect.request, buffer) for buffer in buffers])
            if found := _one_change(gained, names) or _one_gap(gained, names):
                return found + where
        return "no single missing, extra or swapped key explains what it saw"

    def _layers(self, row: Row) -> Iterator[tuple[list[Buffer], str]]:
        """All layers of the row's model, and then each alone. A draft may read the target's."""
        models = self._script.models
        own = next((model for model, other in reversed(self._rows) if other == row), TARGET)
        for model in dict.fromkeys((own, TARGET)):
            count = len(models.draft_layers if model else models.target_layers)
            buffers = [Buffer(model, layer, "V") for layer in range(count)]
            yield buffers, ""
            yield from (([one], f", in layer {one.layer}") for one in buffers if count > 1)

    def _state(self, state: int) -> str:
        for model, row in reversed(self._rows):
            if model == TARGET and row.seen == state:
                return f"the target's for {_by_id(row)}"
            if model != TARGET and self._script.models.predicted_state(*row[:3]) == state:
                return f"the draft's for {_by_id(row)}"
        return "one that no model gave" if state else "zeros"


def _by_id(row: Row) -> str:
    return f"id {row.token} at position {row.position}"


def _in_all(layers: list[Names]) -> dict[str, int]:
    """What each key adds to a row that sees it in all of these layers."""
    by_name = [{name: key for key, name in layer.items()} for layer in layers]
    return {name: sum(layer.get(name, 0) for layer in by_name) % PRIME for name in by_name[0]}


def _one_change(gained: int, keys: dict[str, int]) -> str:
    names = {key: name for name, key in keys.items()}
    if extra := names.get(gained):
        return f"it also saw {extra}"
    if missed := names.get(PRIME - gained):
        return f"it missed {missed}"
    swaps = ((names.get((gained + key) % PRIME), name) for name, key in keys.items())
    return next((f"it saw {new} in place of {old}" for new, old in swaps if new), "")


def _one_gap(gained: int, keys: dict[str, int]) -> str:
    """Finds a stretch of the request's own tokens that was missed, or seen as well."""
    own = [keys.get(f"token {at}", 0) for at in range(len(keys))]
    starts: dict[int, int] = {}
    for stop, total in enumerate(accumulate(own, initial=0)):
        for sign, verb in ((1, "missed"), (-1, "also saw")):
            if (start := starts.get((total + sign * gained) % PRIME)) is not None:
                return f"it {verb} tokens {start} to {stop - 1}"
        starts[total % PRIME] = stop
    return ""
