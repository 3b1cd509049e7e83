"""What specdiff knows about a backend."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features import FEATURES
from specdiff.cases.histories import passes_in
from specdiff.cases.models.configs import as_toys
from specdiff.cases.models.records import DEFAULT, TARGETS
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.compiled import (
    Kernel,
    helpers,
    of_a_server,
    of_the_models,
    with_toy_heads,
)
from specdiff.harness.backends.markers import Marker
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Layout, Mode

SGLANG_DRIVER = "specdiff.harness.sglang_adapter.passes.driver:run"
NO_KERNEL = ""
_FOR_TREES = "flashinfer"  # which it chooses in place of FA3 for trees or pages


@dataclass(frozen=True)
class Refusal:
    """Cases that SGLang or the kernel turns away. The empty default of a field matches all.

    `where` speaks of a deployment's settings only, not of its batches' sizes and lengths.
    """

    reason: str
    where: str = ""
    modes: tuple[Mode, ...] = ()
    architectures: tuple[Architecture, ...] = ()
    # It does not hold for an SGLang that has this marker.
    unless: Marker | None = None
    falls_back: bool = False  # a server runs the pass another way, so its histories are taken
    only_alone: bool = False  # it does not hold for the histories of a hybrid

    def holds_on(self, architecture: Architecture) -> bool:
        return not self.architectures or architecture in self.architectures

    def covers(self, case: Case, architecture: Architecture) -> bool:
        in_mode = not self.modes or case.mode in self.modes
        return self.holds_on(architecture) and in_mode and Where.parse(self.where).matches(case)


@dataclass(frozen=True)
class When:
    """Writes a Refusal with its condition first: `When("topk>1").refuse("it has no trees")`."""

    where: str = ""
    modes: tuple[Mode, ...] = ()
    on: tuple[Architecture, ...] = ()
    unless: Marker | None = None

    def refuse(self, reason: str) -> Refusal:
        return Refusal(reason, self.where, self.modes, self.on, self.unless)


@dataclass(frozen=True)
class Detour:
    """Cases that a backend may serve with other kernels than its own, by design."""

    reason: str
    kernels: tuple[str, ...]  # NO_KERNEL stands for plain torch
    where: str = ""
    modes: tuple[Mode, ...] = ()

    def covers(self, case: Case) -> bool:
        return (not self.modes or case.mode in self.modes) and Where.parse(self.where).matches(case)


@dataclass(frozen=True)
class Backend:
    name: str
    # `module:function`, called in a worker as function(backend, workload, lane) -> Observation.
    driver: str = SGLANG_DRIVER
    refusals: tuple[Refusal, ...] = ()
    # Top-level modules without which the real kernels cannot run.
    needs: tuple[str, ...] = ()
    # Above 1 for kernels that compile for each deployment, to spread that cost.
    cases_per_deployment: int = 1
    sink_dtype: str = "bfloat16"
    # Whether MLA models pass it the rotary part of Q and K as separate arguments.
    splits_rope: bool = True
    # False for one that is only known by its name in SGLang's registry.
    has_record: bool = True
    # Modes that the SGLang under test does not have.
    absent_modes: frozenset[Mode] = frozenset()
    # For a hybrid: its prefill and its decode backend.
    phases: "tuple[Backend, Backend] | None" = None
    # The file within the `sglang` package that `specdiff mutate` changes.
    source: str = ""
    # Conditions under which it compiles only a handful of kernels, for suites that must be quick.
    few_kernels: str = ""
    # Conditions under which a case is quick to emulate.
    quick_if_emulated: str = "seq_len<300"
    # The attention kernel that a pass must be seen to launch, and the classes that may launch it.
    kernel: str = ""
    classes: tuple[str, ...] = ()
    detours: tuple[Detour, ...] = ()
    # Forecasts the kernels that a case compiles on a GPU. By default, SGLang's small ones.
    compiles: Callable[[Case, Architecture], Iterable[Kernel]] | None = None
    # Whether it takes only MLA, so that a history gives a block draft's plain heads to FA3.
    drafts_blocks_on_fa3: bool = False

    def __post_init__(self) -> None:
        unplayed = (
            Refusal(f"specdiff plays {f.name} only on {', '.join(f.served_by)}", f.condition)
            for f in FEATURES
            if f.served_by and self.name not in (*f.served_by, DEFAULT) and not self.phases
        )
        refusals = dict.fromkeys((*self.refusals, *unplayed))
        object.__setattr__(self, "refusals", tuple(refusals))

    def kernels_for(self, case: Case) -> set[str]:
        return {self.kernel, *(k for d in self.detours if d.covers(case) for k in d.kernels)}

    def draft_runs_on_fa3(self, case: Case) -> bool:
        """Whether FA3 serves the draft of this history."""
        return self.drafts_blocks_on_fa3 and ALGORITHMS[case.algorithm].drafts_blocks

    def kernels_to_compile(self, case: Case, architecture: Architecture) -> frozenset[Kernel]:
        if case.mode in SINGLE_FORWARD_MODES:
            return frozenset(self._kernels_of_pass(case, architecture))
        kernels = set(of_a_server(case))
        # Only a case that needs no slow kernel, and no second process, serves to compile others.
        if not case.is_history or case.has_peers or any(k.is_slow for k in kernels):
            return frozenset(kernels)
        for one in () if case.has_real_models else passes_in(with_toy_heads(case)):
            kernels.update(self._kernels_of_pass(one, architecture))
        return frozenset({*kernels, of_the_models(case)})

    def _kernels_of_pass(self, case: Case, architecture: Architecture) -> Iterable[Kernel]:
        serving = self.serving(case)
        compiles = serving.compiles or (helpers if serving.driver == SGLANG_DRIVER else None)
        return compiles(case, architecture) if compiles else ()

    def serving(self, case: Case) -> "Backend":
        """The backend whose kernels answer the case. A hybrid verifies with its prefill backend."""
        if self.phases is None:
            return self
        return self.phases[case.layout in (Layout.ONE, Layout.BRANCHES)]

    @property
    def part_names(self) -> tuple[str, ...]:
        """The backends whose kernels and known issues its cases may meet."""
        if self.name == DEFAULT:
            usual = dict.fromkeys(target.backend for target in TARGETS.values())
            return (DEFAULT, *usual, _FOR_TREES)
        return tuple(part.name for part in self.phases or (self,))

    def involved_in(self, case: Case) -> "tuple[Backend, ...]":
        """The backends that the case runs on. A history runs on both of a hybrid's."""
        if self.name == DEFAULT and case.model in TARGETS:
            usual = Backend(TARGETS[case.model].backend)
            return (usual, self, Backend(_FOR_TREES))[: 3 if case.topk * case.page_size > 1 else 2]
        return self.phases if self.phases and case.is_history else (self.serving(case),)

    def demands(self, architecture: Architecture) -> Where:
        """Conditions that every accepted case meets. They steer the generator past refusals."""
        always = (
            Where.parse(refusal.where).clauses
            for part in self.phases or (self,)
            for refusal in part.refusals
            if not refusal.modes and refusal.holds_on(architecture)
        )
        return Where(tuple(clauses[0].negated() for clauses in always if len(clauses) == 1))

    def refusal(self, case: Case, architecture: Architecture) -> str | None:
        if case.mode in self.absent_modes:
            return f"this SGLang has no {case.mode} mode that specdiff can drive"
        if case.mode not in SINGLE_FORWARD_MODES and self.driver != SGLANG_DRIVER:
            return "only SGLang's backends come with its scheduler and sampler"
        if case.recurrent and self.driver != SGLANG_DRIVER:
            return "only SGLang's backends come with its recurrent layers"
        if self.name == DEFAULT and not case.has_real_models:
            return f"only a real model has a {DEFAULT} backend; add --mode model"
        case = as_toys(case)
        if case.mode.record.family == "sampling":
            return None
        if case.is_history:
            reasons = (self._of_pass(one, architecture, served=True) for one in passes_in(case))
            # A hybrid verifies with its prefill backend, and SGLang's checks go by that.
            verifying = self.phases[0].refusals if self.phases else ()
            rules = (*self.refusals, *(r for r in verifying if r.modes and not r.only_alone))
            own = (r.reason for r in rules if r.covers(case, architecture))
            return next(filter(None, (*reasons, *own)), None)
        return self._of_pass(case, architecture, served=False)

    def _of_pass(self, case: Case, architecture: Architecture, *, served: bool) -> str | None:
        # What is not tied to a mode is refused at start-up, whichever backend serves the case.
        at_start_up = [r for phase in self.phases or () for r in phase.refusals if not r.modes]
        refusals = (*self.serving(case).refusals, *at_start_up)
        binding = (r for r in refusals if not (served and r.falls_back))
        return next((r.reason for r in binding if r.covers(case, architecture)), None)
