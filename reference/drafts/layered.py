"""Multi-layer EAGLE: each step has a draft model and a cache of its own."""

from collections.abc import Sequence

from specdiff.reference.generation import Generation, Keys
from specdiff.reference.rows import Row


def rows_run_again(steps: int, conv_width: int) -> tuple[int, int]:
    """Beside a recurrent target, a step runs the tokens before it again.

    Returns how many only fill a convolution's window, and how many then get new keys: those whose
    keys may have come from rejected drafts.
    """
    return (conv_width - 1, steps - 1) if steps > 1 else (0, 0)


class LayeredDraft:
    """Each model is given the tokens of the one before, shifted by one, and then its draft.

    So a later model's last keys come from drafts, and stay even if those are rejected. Its cache
    depends on where the passes ended, and this class must be told of each.
    """

    def __init__(self, generation: Generation, steps: int, *, chained: bool = False) -> None:
        """`chained` models are fed the hidden states of the one before, not the target's."""
        self._generation, self._models, self._chained = generation, generation.models, chained
        self.keys = [Keys(self._models.draft_layers)] * steps
        self.proposal: list[int] = []

    def extend(self, span: range, instead: Sequence[int | None] = ()) -> list[list[Row]]:
        """Each model's rows for these positions. `instead` replaces drafts that are not None."""
        models, target = self._models, self._generation.target_rows(span.stop + 1)
        tokens = [row.token for row in target[span.start + 1 :]]
        hidden = [models.fed(row.seen) for row in target[span.start : span.stop]]
        self.proposal, passes = [], []
        for step, cached in enumerate(self.keys):
            keys = cached.first(span.start).then(*map(models.draft_key, tokens, span, hidden))
            rows = list(map(Row, tokens, span, hidden, map(keys.seen, span)))
            outputs = [(models.predicted_state(*row[:3]), row.seen) for row in rows]
            draft = int(models.draft_logits(tokens[-1], *outputs[-1]).argmax())
            self.keys[step] = keys
            self.proposal.append(draft)
            passes.append(rows)
            given = instead[step] if step < len(instead) else None
            tokens = [*tokens[1:], draft if given is None else given]
            hidden = outputs if self._chained else hidden
        return passes
