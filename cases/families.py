"""The four families of case, and the functions that work on a case of any of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from specdiff.cases import coverage, generate, histories, sampling, simplify, validity
from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.case import Case, Rules
from specdiff.cases.choices import Chooser, DeadEnd
from specdiff.cases.features import FEATURES, SWITCHES
from specdiff.cases.features.asks import ASKS
from specdiff.cases.features.models import MODEL_SWITCHES
from specdiff.cases.features.record import Feature
from specdiff.cases.features.states import STATE_MODES
from specdiff.cases.models import histories as models
from specdiff.cases.models.records import NO_OPTION, TOY
from specdiff.cases.steering import Steering, with_switches
from specdiff.cases.where import Where
from specdiff.reference.modes import SINGLE_FORWARD_MODES, FamilyName, Mode


@dataclass(frozen=True, kw_only=True)
class Family:
    grid: Callable[[Mode], list[Where]]  # conditions that each get a case in every run
    draw_settings: Callable[[Case, Mode, Steering], Case]  # from a deployment
    draw_requests: Callable[[Case, Steering], Case]
    settings_rules: Callable[[Case], Rules]
    request_rules: Callable[[Case], Rules]
    smaller: Callable[[Case], Iterator[Case]]
    judge: str  # as `module:function`: in a worker, it calls the driver and the oracles
    groups: tuple[str, ...]  # the folders of registered/ that search it


_HISTORY_GROUPS = ("known", "spec/engine", "spec/loop")
FAMILIES: dict[FamilyName, Family] = {
    "pass": Family(
        grid=coverage.grid,
        draw_settings=generate.draw_pass,
        draw_requests=generate.draw_batches,
        settings_rules=validity.pass_rules,
        request_rules=validity.batch_rules,
        smaller=simplify.smaller_passes,
        judge="specdiff.harness.workers.judges:judge_pass",
        groups=("attention", "known", "spec/draft", "spec/verify"),
    ),
    "history": Family(
        grid=histories.grid,
        draw_settings=histories.draw_server,
        draw_requests=histories.draw_history,
        settings_rules=histories.settings_rules,
        request_rules=histories.request_rules,
        smaller=histories.smaller_histories,
        judge="specdiff.harness.workers.judges:judge_history",
        groups=_HISTORY_GROUPS,
    ),
    "model": Family(
        grid=models.grid,
        draw_settings=models.draw_server,
        draw_requests=models.draw_history,
        settings_rules=models.settings_rules,
        request_rules=models.request_rules,
        smaller=models.smaller_histories,
        judge="specdiff.harness.workers.model_judge:judge_model",
        groups=("spec/models",),
    ),
    "sampling": Family(
        grid=sampling.grid,
        draw_settings=sampling.draw_sampler,
        draw_requests=sampling.draw_request,
        settings_rules=sampling.settings_rules,
        request_rules=validity.batch_rules,
        smaller=simplify.smaller_passes,
        judge="specdiff.harness.workers.judges:judge_sampling",
        groups=_HISTORY_GROUPS,
    ),
}

_OF_HISTORIES = [name for name, switch in SWITCHES.items() if switch.only_in_histories]


def family_of(mode: Mode) -> Family:
    return FAMILIES[mode.record.family]


def groups_of(case: Case) -> tuple[str, ...]:
    """The folders of registered/ that search cases like this one."""
    own = {"spec/states": case.recurrent, "spec/sparse": case.mla and case.page_size == 64}
    return (*family_of(case.mode).groups, *filter(own.get, own))


def asks_for_real_models(where: Where) -> bool:
    usual = {"model": TOY, "draft": TOY, "model_option": NO_OPTION, "draft_option": NO_OPTION}
    named = any(not where.allows(field, value) for field, value in usual.items())
    return named or bool(where.excludes_zero & {*MODEL_SWITCHES, "needs_gpu"})


def default_modes(where: Where) -> tuple[Mode, ...]:
    """Single passes and histories, less the passes that the conditions rule out."""
    if asks_for_real_models(where):
        return (Mode.MODEL,)
    if where.excludes_zero & {*validity.ONLY_IN_HISTORIES, *ASKS, *_OF_HISTORIES, "tp", "attn_dp"}:
        return (Mode.LOOP,)
    of_eagle = where.allows("algorithm", EAGLE.name) and "block_draft" not in where.excludes_zero
    if not where.allows("state", "none"):
        return STATE_MODES if of_eagle else (Mode.LOOP,)
    return (*SINGLE_FORWARD_MODES, Mode.LOOP) if of_eagle else (Mode.TARGET_VERIFY, Mode.LOOP)


def problem(case: Case) -> str | None:
    """The first rule that the case breaks. Generated, shrunk and loaded cases all come here."""
    rules = family_of(case.mode).request_rules(case)
    return settings_problem(case) or validity.first_broken(rules)


def settings_problem(case: Case) -> str | None:
    own = family_of(case.mode).settings_rules(case)
    rules = chain(validity.range_rules(case), own, validity.server_rules(case))
    return validity.first_broken(rules)


def draw_settings(deployment: Case, mode: Mode, chooser: Chooser, where: Where) -> Case:
    """Draws a case without its requests. Raises DeadEnd if these choices cannot meet `where`."""
    steer = Steering(chooser, where)
    case = family_of(mode).draw_settings(deployment, mode, steer)
    if (rule := settings_problem(case)) or not where.of_settings.matches(case):
        raise DeadEnd(rule)
    for feature in _late_features(where.excludes_zero):
        if rule := feature.broken_rule(case):
            raise DeadEnd(rule)
    return case


@lru_cache(maxsize=1024)
def _late_features(names: frozenset[str]) -> list[Feature]:
    return [feature for feature in FEATURES if feature.of_batches and feature.name in names]


def draw_requests(case: Case, chooser: Chooser, where: Where) -> Case:
    case = family_of(case.mode).draw_requests(case, Steering(chooser, where))
    case = with_switches(case, where)
    if (rule := problem(case)) or not where.matches(case):
        raise DeadEnd(rule)
    return case


def simpler(case: Case) -> list[Case]:
    """The reachable cases to try when shrinking. Each is strictly simpler, so shrinking ends."""
    smaller = chain(simplify.fewer_switches(case), family_of(case.mode).smaller(case))
    unique, size = dict.fromkeys(smaller), simplify.complexity(case)
    return [c for c in unique if not problem(c) and simplify.complexity(c) < size]
