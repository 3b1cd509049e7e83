"""Hypothesis strategies over the generator that `specdiff run` uses."""

from collections.abc import Sequence

from hypothesis import reject
from hypothesis import strategies as st

from specdiff.cases.case import Case
from specdiff.cases.choices import Chooser, DeadEnd
from specdiff.cases.deployments import draw_deployment
from specdiff.cases.families import draw_requests, draw_settings
from specdiff.cases.where import Where
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode


class _HypothesisChooser(Chooser):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        return self._draw(st.integers(low, high))


@st.composite
def cases(draw: st.DrawFn, modes: Sequence[str] = SINGLE_FORWARD_MODES, where: str = "") -> Case:
    """Reachable cases of `modes` that meet `where`, which is written as for `--where`."""
    chooser, conditions = _HypothesisChooser(draw), Where.parse(where)
    try:
        deployment = draw_deployment(chooser, conditions)
        settings = draw_settings(deployment, Mode(chooser.pick(modes)), chooser, conditions)
        return draw_requests(settings, chooser, conditions)
    except DeadEnd:
        reject()
