"""Moves drawn cases onto the kernels that a plan already needs, so that few are compiled."""

import copy
from collections.abc import Iterator

from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.cases.families import settings_problem
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.compiled import HELPERS, Kernel
from specdiff.harness.backends.record import Backend
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

_SPECULATION = ("topk", "steps", "draft_tokens")
# The settings that kernels are compiled for, in groups that make sense only together.
_GROUPS = (
    ("mla", "q_heads", "kv_heads", "head_dim", "v_head_dim"),
    ("window", "chunk", "full_layers", "swa_pool"),
    _SPECULATION,
    *((name,) for name in ("dtype", "kv_dtype", "page_size", "sinks", "softcap")),
)
# Single settings that a kernel may not depend on, though it depends on others of their group.
_LOOSE = (("q_heads",), ("window",), ("chunk",), ("steps",))
# A plan starts from one of these (q_heads, kv_heads, head_dim), so that seeds cover them in turn.
_HOME_HEADS = ((8, 2, 128), (4, 2, 64), (7, 1, 128), (2, 2, 64), (8, 1, 64), (2, 2, 256))


class CompileBudget:
    """The kernels of one backend's plan so far, and the settings that use them."""

    def __init__(self, backend: Backend, architecture: Architecture, seed: int) -> None:
        self._backend, self._architecture = backend, architecture
        self._kernels: frozenset[Kernel] = frozenset()
        self._models: tuple[Case, ...] = (_home(seed),)
        self._turn = 0

    @property
    def has_attention_kernels(self) -> bool:
        """Whether the backend compiles one even for the plan's first settings."""
        return any(kernel.kind not in HELPERS for kernel in self._needs(self._models[0]))

    def cost(self, case: Case) -> int:
        """The seconds of compiling that the case would add."""
        return sum(kernel.seconds for kernel in self._needs(case) - self._kernels)

    def admit(self, case: Case) -> None:
        if self.cost(case):
            self._kernels |= self._needs(case)
            self._models += (case,) if case.mode in SINGLE_FORWARD_MODES else ()

    def fork(self) -> "CompileBudget":
        """A budget that depends only on the cases that were admitted."""
        other = copy.copy(self)
        other._turn = 0
        return other

    def reuse_compiled_shapes(self, case: Case, settings: Where) -> Case:
        """A case with no requests yet, changed as little as it takes to add the least compiling."""
        if not self.cost(case):
            return case
        best = None
        for candidate in (*self._moved(case, settings), case):
            if (best is None or self.cost(candidate) < self.cost(best)) and self._fits(candidate):
                best = candidate
                if not self.cost(best):
                    break
        assert best, "the case itself fits"
        new = self._needs(best) - self._kernels
        for group in (*_GROUPS, *_LOOSE):
            own = _with(best, case, group)
            cheap = own != best and self._needs(own) - self._kernels <= new
            if cheap and settings.matches(own) and self._fits(own):
                best = own
        return best

    def _moved(self, case: Case, settings: Where) -> Iterator[Case]:
        """The case with each earlier model's settings, as far as the conditions allow them."""
        self._turn += 1  # After the first, the models take turns, so that all their kernels run.
        home, *others = self._models
        start = self._turn % max(1, len(others))
        for model in (home, *others[start:], *others[:start]):
            moved = case
            for group in _GROUPS:
                if group != _SPECULATION or (case.topk and model.topk):
                    trial = _with(moved, model, group)
                    moved = trial if trial == moved or settings.matches(trial) else moved
            yield moved

    def _fits(self, case: Case) -> bool:
        return not (settings_problem(case) or self._backend.refusal(case, self._architecture))

    def _needs(self, case: Case) -> frozenset[Kernel]:
        return self._backend.kernels_to_compile(case, self._architecture)


def _with(case: Case, source: Case, fields: tuple[str, ...]) -> Case:
    return case.replace(**{name: getattr(source, name) for name in fields})


def _home(seed: int) -> Case:
    """The same for every backend, so that they share SGLang's small kernels."""
    chooser = SeededChooser(seed, "home")
    steps = chooser.pick((2, 3, 3, 4, 5))
    q_heads, kv_heads, head_dim = _HOME_HEADS[seed % len(_HOME_HEADS)]
    return Case(
        Mode.DECODE,
        (),
        q_heads=q_heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        dtype="float16" if seed % 4 == 3 else "bfloat16",
        page_size=chooser.pick((16, 32, 64)),
        topk=1,
        steps=steps,
        draft_tokens=steps + 1,
    )
