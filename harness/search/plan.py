"""Which cases a search runs on a backend, and in what order. Depends on nothing but its inputs."""

import contextlib
import copy
import itertools
from collections import Counter
from collections.abc import Iterator

from specdiff.cases import coverage
from specdiff.cases.case import Case
from specdiff.cases.choices import Chooser, DeadEnd, SeededChooser
from specdiff.cases.deployments import draw_deployment
from specdiff.cases.families import draw_requests, draw_settings, family_of
from specdiff.cases.features import BATCH_FIELDS
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.record import Backend
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

ATTEMPTS = 200
BATCH_ATTEMPTS = 3
SPECULATIVE_WEIGHT = 4
# Cases that share a deployment are this far apart, so that workers compile different kernels.
INTERLEAVED_DEPLOYMENTS = 16


class Plan:
    def __init__(
        self,
        backend: Backend,
        architecture: Architecture,
        modes: list[Mode],
        where: Where,
        seed: int,
    ) -> None:
        self.backend, self._architecture = backend, architecture
        self._where, self._seed = where, seed
        self._accepted = backend.demands(architecture)
        self.obstacles: Counter[str | None] = Counter()
        self._met: dict[str, bool] = {}
        # Drawn as far as it is read, since a short search needs only the first few.
        (self._covering,) = itertools.tee(self._cover(), 1)
        self.modes: list[Mode] = []
        self.refused: list[Case] = []  # one for each mode in which the backend takes no case
        for mode in sorted(modes, key=lambda mode: not mode.speculative):
            if self._draw([mode], Where(), "probe", attempts=5 * ATTEMPTS):
                self.modes.append(mode)
            elif case := self._draw([mode], Where(), "probe", refusable=True):
                self.refused.append(case)

    @property
    def covering(self) -> list[Case]:
        """A plain case for each cell of each mode's grid, long ones, and all pairs of traits."""
        return list(copy.copy(self._covering))

    def _cover(self) -> Iterator[Case]:
        grids = [[(mode, cell) for cell in family_of(mode).grid(mode)] for mode in self.modes]
        covered: set[coverage.Pair] = set()
        short: dict[object, Case] = {}
        for mode, cell in filter(None, itertools.chain(*itertools.zip_longest(*grids))):
            label = f"{mode},{cell}"
            if not all(self._can_meet(str(clause)) for clause in cell.clauses):
                continue
            case = self._draw(
                [mode], coverage.plain(cell) if mode.record.family != "history" else cell, label
            )
            if case := case or self._draw([mode], cell, label):
                covered |= coverage.pairs_in(case)
                if mode in SINGLE_FORWARD_MODES:
                    short.setdefault(coverage.long_cell(case), case)
                yield case
        yield from filter(None, map(self._lengthened, short.values()))
        with_traits: list[Mode] = [mode for mode in self.modes if mode in SINGLE_FORWARD_MODES]
        for pair in coverage.all_pairs(with_traits) if with_traits else ():
            modes, where = coverage.demands(pair, with_traits)
            if pair in covered or not all(self._can_meet(str(c)) for c in where.clauses):
                continue
            if case := self._draw(modes, where, ",".join(pair)):
                covered |= coverage.pairs_in(case)
                yield case

    def _lengthened(self, case: Case) -> Case | None:
        """The same kind of pass on a long context, if the conditions allow one."""
        where, chooser = self._where & coverage.LONG, SeededChooser(self._seed, "long", case.id)
        settings = where.without(BATCH_FIELDS)
        for start in () if where.contradictory else (coverage.lighter(case), case):
            if settings.matches(start) and not self.backend.refusal(start, self._architecture):
                for _ in range(ATTEMPTS):
                    with contextlib.suppress(DeadEnd):
                        return draw_requests(start, chooser, where)
        return None

    def _can_meet(self, clause: str) -> bool:
        """Giving up on a condition takes long, so it is done once and not for each of its pairs."""
        if clause not in self._met:
            tries = ATTEMPTS * max(5, len(self.modes))
            self._met[clause] = bool(
                self._draw(self.modes, Where.parse(clause), clause, attempts=tries)
            )
        return self._met[clause]

    def __iter__(self) -> Iterator[Case]:
        """Endless, unless the backend takes none of the modes."""
        yield from copy.copy(self._covering)
        weighted = [
            mode
            for mode in self.modes
            for _ in range(SPECULATIVE_WEIGHT if mode.speculative else 1)
        ]
        reuse = self.backend.cases_per_deployment
        for index in itertools.count() if self.modes else ():
            lap, position = divmod(index, INTERLEAVED_DEPLOYMENTS)
            mode = SeededChooser(self._seed, "mode", index).pick(weighted)
            if case := self._draw([mode], Where(), index, deployment=(lap // reuse, position)):
                yield case

    def draw(self, mode: Mode, where: Where, label: str) -> Case | None:
        """One case beside the plan's own. It gives up soon on a condition that is hard to meet."""
        return self._draw([mode], where, label, attempts=ATTEMPTS // 5)

    def _draw(
        self,
        modes: list[Mode],
        extra: Where,
        label: object,
        *,
        deployment: object = None,
        attempts: int = ATTEMPTS,
        refusable: bool = False,
    ) -> Case | None:
        where = self._where & extra
        if not refusable and Mode.SAMPLING not in modes:
            where &= self._accepted
        chooser = SeededChooser(self._seed, label)
        deployments = SeededChooser(self._seed, "deployment", deployment or label)
        for _ in range(0 if where.contradictory else attempts):
            try:
                deployed = draw_deployment(deployments, where)
                case = draw_settings(deployed, chooser.pick(modes), chooser, where)
                if refusable or not self.backend.refusal(case, self._architecture):
                    return _with_batches(case, chooser, where)
            except DeadEnd as dead_end:
                self.obstacles[dead_end.rule] += 1
        return None


def _with_batches(case: Case, chooser: Chooser, where: Where) -> Case:
    for _ in range(BATCH_ATTEMPTS - 1):
        with contextlib.suppress(DeadEnd):
            return draw_requests(case, chooser, where)
    return draw_requests(case, chooser, where)
