"""Finds the setting that is nearest to a failing one, and is right."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import msgspec

from specdiff.cases.case import Case
from specdiff.cases.families import problem
from specdiff.cases.histories import passes_in
from specdiff.cases.known import KnownIssue
from specdiff.cases.models.histories import MODEL_FIELDS
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.waivers.review import covering
from specdiff.harness.studies.witness.staging import Staging
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import Mode


def _as_chain(case: Case) -> Case:
    requests = tuple(msgspec.structs.replace(request, tree=()) for request in case.requests)
    chain = case.replace(topk=1, draft_tokens=case.steps + 1, requests=requests, earlier=())
    return chain if case.topk > 1 else case


def _without_speculation(case: Case) -> Case:
    off = dict.fromkeys(("topk", "steps", "draft_tokens"), 0)
    off |= dict.fromkeys(("adaptive", "rejection", "ragged", "compact"), False)
    return case.replace(**off, algorithm="eagle")


# The smallest changes come first. None needs another model.
_CHANGES: dict[str, Callable[[Case], Case]] = {
    "no switches": lambda case: case.replace(switches=()),
    "no CUDA graphs": lambda case: case.replace(
        execution="eager", padding=0, earlier=(), prefill_graph=False
    ),
    "overlap": lambda case: case.replace(overlap=not case.no_buffer),
    "no SWA pool": lambda case: case.replace(swa_pool=False),
    "pages of 1": lambda case: case.replace(page_size=1),
    "no mixed chunks": lambda case: case.replace(mixed_chunk=False),
    "a chain": _as_chain,
    "bfloat16": lambda case: case.replace(dtype="bfloat16"),
    "no speculation": _without_speculation,
}
_OF_ACCEPTANCE = {"draft", "ledger"}  # the oracles of bugs that only cost acceptance


def nearest_right(
    engine: Engine, staging: Staging, case: Case, issue: KnownIssue | None
) -> tuple[str, Staging] | None:
    """What differs, in words, and the server. It lies in no region of a bug that changes output.

    A failure that is no known issue has no region, so its changed case must pass instead.
    """
    for words, backend, changes in _candidates(staging.backend):
        setting, changed = staging.setting, case
        for change in changes:
            setting, changed = change(setting), change(changed)
        other, parts = replace(staging, backend=backend, setting=setting), _parts(setting)
        refused = (engine.backend(backend).refusal(p, engine.lane.architecture) for p in parts)
        if other == staging or any(refused) or issues_met(engine, other, issue):
            continue
        has_left = all(part.mode != case.mode for part in parts)
        if issue or has_left or _passes(engine, backend, changed):
            return words, other
    return None


def issues_met(
    engine: Engine, staging: Staging, also: KnownIssue | None = None
) -> list[KnownIssue]:
    """Of `also` and the live issues that change output, those whose regions the server enters."""
    version, architecture = engine.sglang.version if engine.sglang else "", engine.lane.architecture
    names = {name: getattr(staging.pair, name) for name in MODEL_FIELDS}
    on_real_classes = staging.setting.replace(mode=Mode.MODEL, **names)
    jobs = [Job(staging.backend, part) for part in _parts(staging.setting)]
    jobs += [Job(staging.backend, on_real_classes)] if staging.setting.topk else []

    def changes_output(issue: KnownIssue) -> bool:
        oracles = {signature.oracle for signature in issue.signatures}
        harms = issue.effect == "wrong output" or bool(oracles - _OF_ACCEPTANCE)
        return harms and issue.is_live(version, architecture, "real")

    avoided = (issue for issue in engine.ledger if issue == also or changes_output(issue))
    return [issue for issue in avoided if any(covering(job, [issue]) for job in jobs)]


def _candidates(own: str) -> Iterator[tuple[str, str, Sequence[Callable[[Case], Case]]]]:
    others = [name for name in ("fa3", "triton") if name != own]
    yield from ((words, own, [change]) for words, change in _CHANGES.items())
    yield from ((name, name, []) for name in others)
    plain = [change for words, change in _CHANGES.items() if words not in ("bfloat16", "overlap")]
    yield from ((f"plain decoding on {name}", name, plain) for name in ("fa3", "triton"))


def _parts(setting: Case) -> list[Case]:
    """The history and the kinds of pass that a server with this setting runs."""
    runs = {Mode.EXTEND: True, Mode.MIXED: setting.mixed_chunk, Mode.DECODE: not setting.topk}
    parts = [setting.replace(mode=mode) for mode in runs if runs[mode]]
    if not setting.topk:
        return parts
    history = setting.replace(mode=Mode.LOOP, local_draft=bool(setting.window or setting.chunk))
    return [*parts, history, *passes_in(history)]


def _passes(engine: Engine, backend: str, case: Case) -> bool:
    if problem(case):
        return False
    with engine.variant([backend]) as other:
        return other.check(backend, case).verdict == "pass"
