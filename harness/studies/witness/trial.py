"""Writes a subject's models, serves them beside the controls, and scores what came back."""

import multiprocessing
import pkgutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from specdiff.cases.known import Witnessed
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.subjects import Subject, fixes_under, trees_of
from specdiff.harness.studies.witness.controls import issues_met, nearest_right
from specdiff.harness.studies.witness.servers import Servers
from specdiff.harness.studies.witness.staging import Staging, Unstaged, stage
from specdiff.harness.studies.witness.verdict import Measured, judge
from specdiff.harness.workers.trees import Tree

# A draft errs this much on purpose, so that later branches of a tree are accepted too.
DRAFT_NOISE = 0.15
MOST_SCORERS = 4


@dataclass
class Trial:
    subject: Subject
    folder: Path
    staging: Staging | None = None
    witnessed: Witnessed | None = None  # None where it needs a GPU, and there is none
    nearest: str = ""  # how the nearest right setting differs
    servers: dict[str, tuple[Tree, Staging]] = field(default_factory=dict)
    measured: dict[str, Measured] = field(default_factory=dict)

    @property
    def tested(self) -> bool:
        """Whether it was seen, or else every server answered."""
        answered = bool(self.measured) and not any(m.failure for m in self.measured.values())
        return answered or bool(self.witnessed and self.witnessed.effect)


def plan_trial(engine: Engine, subject: Subject, folder: Path) -> Trial:
    assert engine.sglang
    trial, issue, lane = Trial(subject, folder), subject.issue, engine.lane
    try:
        if lane.real and issue and not issue.can_show_on(lane.architecture, lane.kernels):
            needs = issue.installed or " or ".join(issue.architectures) or "emulated kernels"
            raise Unstaged("not seen", f"no server was started: it shows only with {needs}")
        staging = trial.staging = stage(subject.backend, subject.case)
    except Unstaged as unstaged:
        trial.witnessed = Witnessed(unstaged.answer, str(unstaged), sglang=engine.sglang.version)
        return trial
    own, fixed = trees_of(engine, subject)
    trial.servers = {"subject": (own, staging)} | ({"fixed": (fixed, staging)} if fixed else {})
    if lane.real and (found := nearest_right(engine, staging, subject.case, issue)):
        trial.nearest, trial.servers["nearest"] = found[0], (own, found[1])
    return trial


def run_trials(engine: Engine, trials: Sequence[Trial], at_once: int) -> Iterator[Trial]:
    """Yields each trial as it ends, in order. With no GPU, only writes the models."""
    with ExitStack() as stack:
        scorers = ProcessPoolExecutor(
            min(at_once, MOST_SCORERS), multiprocessing.get_context("spawn")
        )
        stack.callback(scorers.shutdown, cancel_futures=True)
        written = [_write_models(scorers, trial) for trial in trials]
        measuring: list[dict[str, Future[Measured]]] = [{} for _ in trials]
        if engine.cache:
            engine.cache.open()
            stack.callback(engine.cache.close)
            threads = ThreadPoolExecutor(at_once)
            stack.callback(threads.shutdown, cancel_futures=True)
            servers = Servers(engine.cache.folder, engine.target.timeout)
            stack.enter_context(closing(servers))
            for trial, files, futures in zip(trials, written, measuring, strict=True):
                for role in trial.servers:
                    futures[role] = threads.submit(_measure, servers, scorers, trial, role, files)
        for trial, files, futures in zip(trials, written, measuring, strict=True):
            _wait(files)
            trial.measured = {role: future.result() for role, future in futures.items()}
            if trial.measured:
                trial.witnessed = _judged(engine, trial)
            yield trial


def _judged(engine: Engine, trial: Trial) -> Witnessed:
    assert engine.sglang
    assert trial.staging
    measured, issue = trial.measured, trial.subject.issue
    others = fixes_under(engine, issue) if issue else []
    met = [other for other in issues_met(engine, trial.staging) if other != issue]
    unfixed = [other.id for other in met if other not in others]
    found = judge(measured["subject"], measured.get("fixed"), measured.get("nearest"), unfixed)
    if found.effect not in (None, "crash") and (also := [o.id for o in met if o in others]):
        found = Witnessed("not seen", f"its {found.effect} may be {' or '.join(also)}'s")
    detail = found.detail
    if found.effect and others:
        detail += f"; the fixed tree also has the fix of {' and '.join(o.id for o in others)}"
    return replace(
        found, detail=detail, model=trial.staging.model.name, sglang=engine.sglang.version
    )


def _write_models(scorers: ProcessPoolExecutor, trial: Trial) -> list[Future[Any]]:
    if not (staging := trial.staging):
        return []
    trial.folder.mkdir(parents=True)
    calls: list[tuple[Any, ...]] = [("write", trial.folder / "target", staging.target)]
    if staging.draft and staging.setting.algorithm == "eagle":
        calls.append(("write_eagle_draft", trial.folder / "draft", staging.draft))
    elif staging.draft:
        # A fault in the draft's own passes stands out best where it would hardly ever err.
        noise = 0 if trial.subject.case.mode.record.on_draft else DRAFT_NOISE
        calls.append(("write", trial.folder / "draft", staging.draft, noise))
    return [scorers.submit(_with_torch, *call) for call in calls]


def _measure(
    servers: Servers,
    scorers: ProcessPoolExecutor,
    trial: Trial,
    role: str,
    files: list[Future[Any]],
) -> Measured:
    _wait(files)
    tree, staging = trial.servers[role]
    asked = trial.servers["subject"][1]
    requests = asked.requests()
    served = servers.serve(tree, staging.arguments(trial.folder), requests, trial.folder / role)
    if served.crash or served.late:
        return Measured(served.crash, served.late)
    prompts = [request["input_ids"] for request in requests]
    scoring = scorers.submit(_with_torch, "score", asked.target, prompts, served.replies)
    gaps, errors = scoring.result()
    # The first token comes from the prefill.
    acceptance = [(len(r["tokens"]) - 1) / r["steps"] for r in served.replies if r["steps"]]
    return Measured(gaps=gaps, state_errors=errors, acceptance=acceptance)


def _wait(futures: list[Future[Any]]) -> None:
    for future in futures:
        future.result()


def _with_torch(function: str, *arguments: object) -> Any:
    """Runs in a process of its own, since the supervisor loads no torch."""
    pkgutil.resolve_name("torch:set_num_threads")(1)
    return pkgutil.resolve_name(f"specdiff.reference.tiny_models:{function}")(*arguments)
