"""The plans of a deployment's parts on one backend, taking turns."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

from specdiff.cases.case import Case
from specdiff.cases.coverage import EXECUTIONS
from specdiff.cases.serving.parts import Part
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.search.plan import Plan, in_turns
from specdiff.reference.modes import Mode


class JointPlan:
    """It is read as a Plan is."""

    is_drawn = True

    def __init__(self, plans: Sequence[tuple[Part, Plan]], architecture: Architecture) -> None:
        self._plans, self._architecture = plans, architecture
        self.backend = plans[0][1].backend
        self.modes = list(dict.fromkeys(mode for _, plan in plans for mode in plan.modes))
        refused = {case.mode: case for _, plan in plans for case in plan.refused}
        self.refused = [case for mode, case in refused.items() if mode not in self.modes]
        self.obstacles = sum((plan.obstacles for _, plan in plans), Counter[str | None]())

    @property
    def planned(self) -> list[tuple[Part, str, str]]:
        return [(p, self.backend.name, mode) for p, plan in self._plans for mode in plan.modes]

    @property
    def unplanned(self) -> Iterator[str]:
        """Each part of which a mode has no case, and why."""
        for part, plan in self._plans:
            refusals = {c.mode: self.backend.refusal(c, self._architecture) for c in plan.refused}
            rule = next((rule for rule, _ in plan.obstacles.most_common() if rule), "no case fits")
            asked = part.modes or (() if plan.modes else list(refusals)[:1])
            for mode in (mode for mode in asked if mode not in plan.modes):
                yield f"{part.name}, {self.backend.name} {mode}: {refusals.get(mode) or rule}"
            if not (asked or plan.modes):
                yield f"{part.name}, {self.backend.name}: {rule}"

    @cached_property
    def covering(self) -> list[Case]:
        usual = (plan.opening() for part, plan in self._plans if not part.costly)
        costly = (
            plan.draw(mode, Where.parse(execution), "costly")
            for part, plan in self._plans
            if part.costly
            for mode, execution in itertools.product(plan.modes, EXECUTIONS)
        )
        return list(dict.fromkeys((*in_turns(usual), *filter(None, costly))))

    def draw(self, mode: Mode, where: Where, label: str) -> Case | None:
        return next((p.draw(mode, where, label) for _, p in self._plans if mode in p.modes), None)

    def opening(self) -> Iterator[Case]:
        return iter(self.covering)

    def examples(self) -> Iterator[Case]:
        return self.opening()

    def rest(self) -> Iterator[Case]:
        return in_turns(plan.rest() for part, plan in self._plans if not part.costly)

    def __iter__(self) -> Iterator[Case]:
        yield from self.opening()
        yield from self.rest()
