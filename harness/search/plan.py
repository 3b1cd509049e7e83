"""Which cases a search runs on a backend, and in what order. Depends on nothing but its inputs."""

import contextlib
import copy
import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from specdiff.cases import coverage
from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.choices import Chooser, DeadEnd, SeededChooser
from specdiff.cases.deployments import draw_deployment
from specdiff.cases.families import draw_requests, draw_settings, family_of
from specdiff.cases.histories import LAYER_FIELDS, SERVER_FIELDS
from specdiff.cases.layers import LAYER_KINDS
from specdiff.cases.models.histories import preferred
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.builtin import BUILT_IN
from specdiff.harness.backends.record import Backend
from specdiff.harness.search.compile_budget import CompileBudget
from specdiff.harness.search.history_pairs import HistoryPairs
from specdiff.harness.search.plan_cache import remembered
from specdiff.harness.search.spoiled import is_spoiled, unspoiled_first
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

_BUILT_IN = {backend.name for backend in BUILT_IN}
ATTEMPTS = 200
BATCH_ATTEMPTS = 3
SPECULATIVE_WEIGHT = 4
# Cases that share a deployment are this far apart, so that workers compile different kernels.
INTERLEAVED_DEPLOYMENTS = 16
FRUGAL_DRAWS = 8
# After its first random cases, a frugal plan may add this many seconds of compiling for each case.
COMPILING, FREE_RANDOM_CASES = 0.5, 50


class Histories(NamedTuple):
    """Which of its covering histories a plan keeps, where several backends share them out."""

    grid: bool  # whether it has the grid, and random histories
    pairs: slice  # of those that cover the pairs


ALL_HISTORIES = Histories(grid=True, pairs=slice(None))


class Models(NamedTuple):
    """What a plan's histories on real classes are limited to."""

    where: str = ""  # unless no case is then left
    cells: tuple[str, ...] = ()  # if any, it has one case for each, and no others
    configs: tuple[str, str] = ("", "")  # a user's own target and draft


ANY_MODELS = Models()
# Emulated, KDA's kernels take several times a whole history. It has cells and pairs of its own.
_QUICK = Where.parse("state!=kda")
_PREFERRED: dict[Mode, Callable[[Where], Where]] = {
    Mode.LOOP: lambda cell: cell & _QUICK.without(cell.fields),
    Mode.MODEL: preferred,
}
_NO_DEPLOYMENT = Case(Mode.LOOP, ())
EMULATED_MODELS = "needs_gpu=0,context_len<=256"


class Plan:
    def __init__(
        self,
        backend: Backend,
        architecture: Architecture,
        modes: list[Mode],
        where: Where,
        seed: int,
        *,
        frugal: bool = False,
        histories: Histories = ALL_HISTORIES,
        models: Models = ANY_MODELS,
    ) -> None:
        """A `frugal` plan covers the same conditions with few compiled kernels."""
        self._histories, self._models = histories, models
        self._budget = CompileBudget(backend, architecture, seed) if frugal else None
        self.backend, self._architecture = backend, architecture
        self._where, self._seed = where, seed
        self._in_histories = Where()
        if frugal and len(modes) > 1:
            self._in_histories = _cheap_histories(backend).without(where.fields)
        self._accepted = backend.demands(architecture)
        self.obstacles: Counter[str | None] = Counter()
        self._met: dict[str, bool] = {}
        # Drawn as far as it is read, since a short search needs only the first few.
        self.is_drawn = False
        (self._covering,) = itertools.tee(self._drawn_once(), 1)
        self.modes: list[Mode] = []
        self.refused: list[Case] = []  # one for each mode in which the backend takes no case
        if Mode.MODEL in modes and not self._draw([Mode.MODEL], Where(), "probe"):
            self._models = models._replace(where="")
        for mode in sorted(modes, key=lambda mode: not mode.speculative):
            if self._draw([mode], Where(), "probe", attempts=5 * ATTEMPTS):
                self.modes.append(mode)
            elif case := self._draw([mode], Where(), "probe", refusable=True):
                self.refused.append(case)

    @property
    def covering(self) -> list[Case]:
        """A plain case for each cell of each mode's grid, long ones, and all pairs of features."""
        return list(copy.copy(self._covering))

    def _drawn_once(self) -> Iterator[Case]:
        backend, parts = self.backend, self.backend.phases or ()
        limits = [(one.name, one.refusals, sorted(one.absent_modes)) for one in (backend, *parts)]
        inputs = (limits, self._architecture, self.modes, self._where, self._in_histories)
        setting = (self._seed, bool(self._budget), self._histories, self._models)
        is_built_in = all(one.name in _BUILT_IN for one in parts or (backend,))
        cases = remembered((inputs, setting), self._cover) if is_built_in else self._cover()
        yield from map(self._admitted, cases)
        self.is_drawn = True

    def _cover(self) -> Iterator[Case]:
        grids = map(self._of_grid, self._gridded)
        covered: set[coverage.Pair] = set()
        in_histories: set[coverage.Pair] = set()
        short: dict[object, Case] = {}
        for first in in_turns(grids):
            (in_histories if first.is_history else covered).update(coverage.pairs_in(first))
            if first.mode in SINGLE_FORWARD_MODES:
                short.setdefault(coverage.long_cell(first), first)
            yield first
        yield from filter(None, map(self._lengthened, short.values()))
        with_features: list[Mode] = [mode for mode in self.modes if mode in SINGLE_FORWARD_MODES]
        pairs = coverage.all_pairs(with_features) if with_features else []
        if self._budget and self._budget.has_attention_kernels:
            # A kernel for two features then serves each of them in every mode.
            pairs.sort(key=lambda pair: pair[1] not in coverage.PAIRED)
        for pair in pairs:
            modes, where = coverage.demands(pair, with_features)
            if pair in covered or not all(self._can_meet(str(c)) for c in where.clauses):
                continue
            case = self._cover_one(modes, where, label := ",".join(pair))
            # A feature of few modes is seldom met in a draw from all of them.
            own = [mode for mode in modes if (pair[0], mode) in covered]
            if not case and 0 < 2 * len(own) < len(modes):
                case = self._cover_one(own, where, label)
            if case:
                covered |= coverage.pairs_in(case)
                yield case
        if Mode.LOOP in self.modes:
            share = self._histories.pairs
            features = coverage.features_to_pair(self._where)
            history_pairs = self._history_pairs(features, Where())
            paired = history_pairs.covering(in_histories, rare=(share.step or 1) == 1)
            yield from itertools.islice(paired, share.start, share.stop, share.step)

    def _of_grid(self, mode: Mode) -> Iterator[Case | None]:
        """A case for each cell, or None. Histories take turns with those of the main pairs."""
        if mode != Mode.LOOP:
            yield from (self._of_cell(mode, cell) for cell in self._grid(mode))
            return
        sound: list[Case] = []  # A history is slow, and one of these may meet a later cell too.
        unmet = (cell for cell in self._grid(mode) if not any(map(cell.matches, sound)))
        of_cells = filter(None, (self._of_cell(mode, cell) for cell in unmet))
        always = coverage.NO_OPTIONS & _QUICK.without(self._where.fields)
        main = self._history_pairs(coverage.MAIN_FEATURES, always)
        for case in in_turns([of_cells, main.covering(set(), rare=False)]):
            sound += [] if case.has_peers or is_spoiled(case, self.backend.name) else [case]
            yield case

    def _of_cell(self, mode: Mode, cell: Where) -> Case | None:
        if not all(self._can_meet(str(clause)) for clause in cell.clauses):
            return None
        label, plain = f"{mode},{cell}", _PREFERRED.get(mode, coverage.plain)(cell)
        return self._cover_one([mode], plain, label) or self._cover_one([mode], cell, label)

    def examples(self) -> Iterator[Case]:
        """A case with each algorithm and kind of layer. It is far quicker than `covering`."""
        passes = [mode for mode in self.modes if mode in SINGLE_FORWARD_MODES]
        for modes in filter(None, (passes, [Mode.LOOP] * (Mode.LOOP in self.modes))):
            conditions = (*(f"algorithm={name},topk>0" for name in ALGORITHMS), *LAYER_KINDS)
            yield from filter(None, (self._draw(modes, Where.parse(c), c) for c in conditions))
        if Mode.MODEL in self.modes:
            yield from self.opening()

    def _grid(self, mode: Mode) -> list[Where]:
        own = self._models.cells if mode == Mode.MODEL else ()
        return list(map(Where.parse, own)) or family_of(mode).grid(mode)

    @property
    def _gridded(self) -> list[Mode]:
        return [mode for mode in self.modes if mode != Mode.LOOP or self._histories.grid]

    def _history_pairs(self, features: Sequence[str], always: Where) -> HistoryPairs:
        def draws(where: Where, label: str, attempts: int) -> Iterator[Case]:
            return self._draws([Mode.LOOP], always & where, label, attempts=attempts)

        return HistoryPairs(features, draws, self._seed, self.backend.name)

    def _lengthened(self, case: Case) -> Case | None:
        """The same kind of pass on a long context, if the conditions allow one."""
        where, chooser = self._where & coverage.LONG, SeededChooser(self._seed, "long", case.id)
        for start in () if where.contradictory else (coverage.lighter(case), case):
            refused = self.backend.refusal(start, self._architecture)
            if where.of_settings.matches(start) and not refused:
                for _ in range(ATTEMPTS):
                    with contextlib.suppress(DeadEnd):
                        # A frugal plan keeps the shape that the short case has compiled.
                        shaped = case if self._budget else start
                        return draw_requests(shaped, chooser, where)
        return None

    def _admitted(self, case: Case) -> Case:
        if self._budget:
            self._budget.admit(case)
        return case

    def _cover_one(self, modes: list[Mode], extra: Where, label: str) -> Case | None:
        draws = self._draws(modes, extra, label, budget=self._budget)
        return _cheapest(draws, self._budget) if self._budget else next(draws, None)

    def _can_meet(self, clause: str) -> bool:
        """Whether any case meets the clause. Remembered, since giving up on one takes long."""
        if clause not in self._met:
            tries = ATTEMPTS * max(5, len(self.modes))
            self._met[clause] = bool(
                self._draw(self.modes, Where.parse(clause), clause, attempts=tries)
            )
        return self._met[clause]

    def __iter__(self) -> Iterator[Case]:
        """The covering cases, and then random ones without end."""
        yield from self.opening()
        yield from self.rest()

    def opening(self) -> Iterator[Case]:
        return copy.copy(self._covering)

    def rest(self) -> Iterator[Case]:
        """The random cases. Call it once the opening has been read to its end."""
        weighted = [
            mode
            for mode in self._gridded or self.modes
            for _ in range(SPECULATIVE_WEIGHT if mode.speculative else 1)
        ]
        reuse = self.backend.cases_per_deployment
        budget, allowance = self._budget and self._budget.fork(), -COMPILING * FREE_RANDOM_CASES
        for index in itertools.count() if self.modes and not self._models.cells else ():
            lap, position = divmod(index, INTERLEAVED_DEPLOYMENTS)
            mode = SeededChooser(self._seed, "mode", index).pick(weighted)
            allowance += COMPILING
            held = budget if allowance <= 0 else None
            deployment = (lap // reuse, position)
            draws = self._draws([mode], Where(), index, deployment=deployment, budget=held)
            if case := _cheapest(draws, held) if held else next(draws, None):
                if budget:
                    allowance -= budget.cost(case)
                    budget.admit(case)
                yield case

    def draw(self, mode: Mode, where: Where, label: str, *, frugal: bool = False) -> Case | None:
        """Draws an extra case. Gives up soon on a condition that is hard to meet.

        With `frugal`, a frugal plan's case takes the shape of an earlier one where it can.
        """
        budget = self._budget if frugal else None
        case = self._draw([mode], where, label, attempts=ATTEMPTS // 5, budget=budget)
        return self._admitted(case) if case and frugal else case

    def _draw(self, modes: list[Mode], extra: Where, label: str, **how: Any) -> Case | None:
        return next(self._draws(modes, extra, label, **how), None)

    def _draws(self, modes: list[Mode], extra: Where, label: object, **how: Any) -> Iterator[Case]:
        draws = self._attempts(modes, extra, label, **how)
        return unspoiled_first(draws, self.backend.name) if modes == [Mode.LOOP] else draws

    def _attempts(
        self,
        modes: list[Mode],
        extra: Where,
        label: object,
        *,
        deployment: object = None,
        attempts: int = ATTEMPTS,
        refusable: bool = False,
        budget: CompileBudget | None = None,
    ) -> Iterator[Case]:
        where = self._where & extra
        if not refusable and Mode.SAMPLING not in modes:
            where &= self._accepted
        if modes == [Mode.LOOP]:
            where &= self._in_histories
        if modes == [Mode.MODEL]:
            where &= Where.parse(self._models.where)
        chooser = SeededChooser(self._seed, label)
        deployments = SeededChooser(self._seed, "deployment", deployment or label)
        for _ in range(0 if where.contradictory else attempts):
            try:
                deployed = self._deployment(modes, deployments, where)
                case = draw_settings(deployed, chooser.pick(modes), chooser, where)
                if refusable or not self.backend.refusal(case, self._architecture):
                    if budget and case.mode in SINGLE_FORWARD_MODES:
                        case = budget.reuse_compiled_shapes(case, where.of_settings)
                    case = _with_batches(case, chooser, where)
                    # Some refusals go by what a request asks for, or by a switch.
                    if refusable or not self.backend.refusal(case, self._architecture):
                        yield case
            except DeadEnd as dead_end:
                self.obstacles[dead_end.rule] += 1

    def _deployment(self, modes: list[Mode], chooser: Chooser, where: Where) -> Case:
        if modes == [Mode.LOOP]:  # A history draws its own.
            return _NO_DEPLOYMENT
        if modes != [Mode.MODEL]:
            return draw_deployment(chooser, where)
        target, draft = self._models.configs
        return Case(Mode.MODEL, (), model_config=target, draft_config=draft)


def in_turns(streams: Iterable[Iterator[Case | None]]) -> Iterator[Case]:
    """It reads none ahead, since a frugal plan draws each case by those before it."""
    waiting = deque(streams)
    while waiting:
        for case in itertools.islice(stream := waiting.popleft(), 1):
            waiting.append(stream)
            if case:
                yield case


def _cheap_histories(backend: Backend) -> Where:
    """Histories that compile little. FlashInfer's sampling kernels alone take two minutes, UNO
    needs its top-k, and each recurrent kind has a dozen of Triton's."""
    few = Where.parse(backend.few_kernels).of({*SERVER_FIELDS, *LAYER_FIELDS})
    return few & Where.parse("sampling=0,algorithm!=uno,state=none")


def _cheapest(draws: Iterator[Case], budget: CompileBudget) -> Case | None:
    """The first draw that needs no new kernel, or else the cheapest of a few."""
    tried = []
    for case in itertools.islice(draws, FRUGAL_DRAWS):
        if not budget.cost(case):
            return case
        tried.append(case)
    return min(tried, key=budget.cost, default=None)


def _with_batches(case: Case, chooser: Chooser, where: Where) -> Case:
    for _ in range(BATCH_ATTEMPTS - 1):
        with contextlib.suppress(DeadEnd):
            return draw_requests(case, chooser, where)
    return draw_requests(case, chooser, where)
