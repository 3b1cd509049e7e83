"""What specdiff knows about a feature: a kind of layer, or an option of a model or a server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any, Literal

from specdiff.cases.case import Case

Value = int | str
# Features are drawn stage by stage: how far a layer looks, the rest of the layer, then what depends
# on the mode. A history draws only its own.
Stage = Literal["reach", "layer", "pass", "history"]


@dataclass(frozen=True)
class Field:
    """A name that `--where` takes: a field of Case, unless `derive` computes it."""

    name: str
    help: str
    derive: Callable[[Case], Value] | None = None
    _: KW_ONLY
    words: tuple[str, ...] = ()  # its values, if they are not numbers
    of_batches: bool = False  # known only once the batches are drawn
    least: int = 0  # the number that means that it is off

    @property
    def off(self) -> Value:
        return self.words[0] if self.words else self.least

    def value_in(self, case: Case) -> Value:
        value: Value = self.derive(case) if self.derive else getattr(case, self.name)
        return int(value) if isinstance(value, bool) else value


@dataclass(frozen=True, kw_only=True)
class Feature(Field):
    """A field that is off at its default."""

    stage: Stage | None = None  # None: it is a switch, or the generator has code of its own for it
    values: Callable[[Case], Sequence[int]] = lambda case: (1,)
    percent: int = 12
    most: int = 1
    # What must hold while it is on, by the rule's text. It is drawn only where they hold.
    rules: Mapping[str, Callable[[Case], object]] = field(default_factory=dict)
    served_by: tuple[str, ...] = ()  # the only backends on which it is played, if any are named
    implies: tuple[str, ...] = ()  # fields that it turns on
    needed_by: tuple[str, ...] = ()  # asking for one of these fields asks for it too
    yields_to: tuple[str, ...] = ()  # it is not drawn beside these, and has no effect there
    shrinks_with: tuple[str, ...] = ()  # fields that the shrinker resets along with it
    paired: bool = True  # whether a run covers it with each other feature, mode and execution
    in_plain_cases: bool = False  # whether it may be on in the cases of the covering grid
    is_switch: bool = False  # a case names it in `switches`, and has no field for it
    only_in_histories: bool = False  # for a switch
    in_models: bool = False  # whether a history on real classes may have it
    # The server's flags and SGLang's variables. A value may be a function of the case.
    flags: Mapping[str, object] = field(default_factory=dict)
    variables: Mapping[str, object] = field(default_factory=dict)
    # It must be seen to run in every case, or in any that has a speculative step. With "oracles",
    # outputs would differ without it.
    evidence: Literal["always", "step", "oracles"] = "always"
    # Where SGLang may leave it off, given the case and the real GPU's architecture, if any.
    optional_if: Callable[[Case, str], object] = lambda case, gpu: False

    @property
    def condition(self) -> str:
        """The `--where` clause that selects it."""
        if self.words:
            return f"{self.name}={self.words[1]}"
        return self.name + (f">{self.least}" if self.most > 1 else "=1")

    def broken_rule(self, case: Case) -> str | None:
        if case.has_real_models and not self.in_models:
            return f"{self.name} is played only on toy models"
        for rule, holds in self.rules.items():
            if not holds(case):
                return rule
        return None

    def fits(self, case: Case) -> bool:
        return not self.broken_rule(case)


# A feature that a run need not pair with the others, and that may be on in any case.
minor = partial(Feature, paired=False, in_plain_cases=True)


def setting(name: str, help: str, *algorithms: str, percent: int = 30, **more: Any) -> Feature:
    """A field of histories that only these algorithms have."""
    rule = f"{name} is for {' and '.join(algorithms)}"
    rules = {rule: lambda case: case.algorithm in algorithms, **more.pop("rules", {})}
    help = f"With `{'` or `'.join(algorithms)}`: {help}"
    return minor(name, help, stage="history", percent=percent, rules=rules, **more)


def switch(
    name: str,
    help: str,
    needs: str = "a history",
    fits: Callable[[Case], object] = lambda case: case.is_history,
    **more: Any,
) -> Feature:
    """An option under which each output must stay the same. `needs` puts `fits` into words.

    `fits` is also asked before the requests are drawn.
    """
    given: dict[str, Any] = {"percent": 8, "only_in_histories": True, **more}
    return Feature(
        name,
        f"A switch for {needs}: {help}",
        lambda case: name in case.switches,
        of_batches=True,
        rules={f"{name} needs {needs}": fits},
        paired=False,
        is_switch=True,
        **given,
    )


def with_graphs(*algorithms: str) -> Callable[[Case], bool]:
    """Tells a history with graphs, of one of these algorithms if any are named."""
    return lambda case: (
        case.is_history
        and case.execution == "graph"
        and (case.algorithm in algorithms or not algorithms)
    )
