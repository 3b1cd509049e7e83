"""Compares what specdiff can test on a tree with what it can test on that tree's base."""

import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.errors import UsageError
from specdiff.cases.features import FEATURES
from specdiff.cases.features.states import STATES
from specdiff.cases.patches import revert_names
from specdiff.cases.ranks import alone_unless_asked
from specdiff.cases.where import Where
from specdiff.harness.backends.registry import all_backends
from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, SGLangSource
from specdiff.harness.environment.used_names import mentioned_words
from specdiff.harness.search.asking import survey_of
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.plan import Plan
from specdiff.harness.workers.messages import MISSING_NAME, Job, Outcome, Survey
from specdiff.harness.workers.process import CannotLoad
from specdiff.harness.workers.trees import Tree
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

_RECORD_FOR = {
    "algorithm": "an Algorithm in cases/algorithms/ (docs/architecture.md#adding-an-algorithm)",
    "backend": "a Backend in harness/backends/builtin.py (docs/backends.md#adding-a-backend)",
    "flag": "a Feature in cases/features/ (docs/architecture.md#adding-an-option)",
}


def drift(engine: Engine, own: Tree, base: Tree, where: Where) -> Iterator[str]:
    """One line for each difference, which says how to mend it."""
    assert own.root
    assert base.root
    with ThreadPoolExecutor(2) as both:
        earlier = both.submit(survey_of, base.root, replace(engine.target, patches=()))
        now, before = survey_of(own.root, engine.target), earlier.result()
    yield from (f"hook: {line}" for line in now.misfits if line not in before.misfits)
    yield from _new_without_a_record(now, before)
    yield from _stale(engine, own.root, own.sources, base.root)
    try:
        yield from _lost(engine, own, base, where, named=now.misfits)
    except CannotLoad as error:
        yield f"lost: every feature: {error}"


def _new_without_a_record(now: Survey, before: Survey) -> Iterator[str]:
    ours = {"algorithm": map(str.upper, ALGORITHMS), "backend": all_backends()}
    words = mentioned_words()
    for kind, names in now.offered.items():
        known = {*before.offered.get(kind, ()), *ours.get(kind, words)}
        for name in (name for name in names if name not in known):
            yield f"new: the {kind} {name} is not tested; give it {_RECORD_FOR[kind]}"


def _stale(engine: Engine, root: Path, sources: dict[str, str], base: Path) -> Iterator[str]:
    live = [issue for issue in engine.ledger if issue.is_in_release(DEFAULT_RELEASE)]
    before = apply_fixes(live, base, {}).unfixed
    for name, why in apply_fixes(live, root, sources, engine.renamed).unfixed.items():
        if name not in before:
            mend = f"mend cases/fixes/{name}.yaml, or if the bug is gone, set its `fixed_in`"
            yield f"stale: the fix of {name}: {why.partition('; ')[0]}; {mend}"
    for name in revert_names():
        if (why := _unrevertible(name, root, engine.renamed)) and not _unrevertible(name, base, {}):
            yield f"stale: {why.partition('; ')[0]}; add a variant to cases/reverts/{name}.yaml"


def _unrevertible(name: str, root: Path, renamed: Mapping[str, str | None]) -> str:
    try:
        revert_patches(name, SGLangSource(root, "as it is here"), False, renamed)
    except UsageError as error:
        return str(error)
    return ""


def _lost(engine: Engine, own: Tree, base: Tree, where: Where, named: list[str]) -> Iterator[str]:
    probes = dict(probes_of(engine, where))
    ran = engine.pool_on(own).run(sorted(probes, key=lambda job: job.case.is_history))
    failing = {job: outcome for job, outcome in ran if outcome.verdict != "pass"}
    by_cause: dict[str, list[Job]] = defaultdict(list)
    for job, before in engine.pool_on(base).run(list(failing)) if failing else ():
        if _reach(before) > _reach(failing[job]):
            by_cause[_cause(failing[job])].append(job)
    for jobs in by_cause.values():
        first, outcome = jobs[0], failing[jobs[0]]
        sglang = f"--sglang {shlex.quote(str(own.root))} --backend {first.backend}"
        see = f"see `specdiff run {sglang} --mode {first.case.mode} --where '{probes[first]}'`"
        why = outcome.message.strip().splitlines()[-1 if outcome.verdict == "error" else 0]
        mend = "" if outcome.cause == MISSING_NAME else f"; {see}, and docs/adapting.md"
        lost = sorted({probes[job] or f"{job.backend} {job.case.mode}" for job in jobs})
        yield f"lost: {', '.join(lost)}: {'by that hook' if why in named else why + mend}"


def _reach(outcome: Outcome) -> tuple[bool, ...]:
    """Greater for an outcome that says more of its case."""
    return outcome.verdict == "pass", outcome.passed_the_oracles, outcome.failed


def _cause(outcome: Outcome) -> str:
    return outcome.message if outcome.cause == MISSING_NAME else outcome.cause


def probes_of(engine: Engine, where: Where) -> Iterator[tuple[Job, str]]:
    """A small case of each backend's each mode, and of each feature, with its condition."""

    def drawn(backend: str, modes: list[Mode], condition: str) -> Iterator[tuple[Job, str]]:
        record = engine.backend(backend)
        small = Where.parse(f"{condition},switches<=1,{record.quick_if_emulated}") & where
        small = alone_unless_asked(small)
        cases = Plan(record, engine.lane.architecture, modes, small, seed=0).rest()
        return ((Job(backend, case), condition) for case in itertools.islice(cases, 1))

    for backend, mode in itertools.product(engine.backends, Mode):
        yield from drawn(backend, [mode], "")
    named = (*(f"algorithm={name}" for name in ALGORITHMS), *(f"state={one}" for one in STATES))
    for condition in (*named, *(feature.condition for feature in FEATURES)):
        ways = itertools.product(([Mode.LOOP], list(SINGLE_FORWARD_MODES)), ("fa3", "dsa"))
        found = (drawn(name, modes, condition) for modes, name in ways if name in engine.backends)
        yield from itertools.islice(itertools.chain.from_iterable(found), 1)
