"""Has a subject's models written, serves them beside a control, and has the replies scored."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from specdiff.cases.case import Request
from specdiff.cases.known import Witnessed
from specdiff.cases.models.records import DEFAULT
from specdiff.harness.environment.patching.fixes import apply_fixes
from specdiff.harness.environment.releases import is_older
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.subjects import Subject, fixes_under, trees_of, with_fixes_under
from specdiff.harness.studies.witness.controls import issues_met, nearest_right
from specdiff.harness.studies.witness.servers import Order, Served, Servers
from specdiff.harness.studies.witness.staging import Staging, Unstaged, stage
from specdiff.harness.studies.witness.verdict import Measured, is_refusal, judge
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.trees import Tree


@dataclass
class Trial:
    subject: Subject
    folder: Path
    staging: Staging | None = None
    witnessed: Witnessed | None = None  # None where it needs a GPU, and there is none
    nearest: str = ""  # how the nearest right setting differs
    servers: dict[str, tuple[Tree, Staging]] = field(default_factory=dict)
    served: dict[str, Future[Served]] = field(default_factory=dict)
    measured: dict[str, Measured] = field(default_factory=dict)

    @property
    def tested(self) -> bool:
        """Whether it was seen, or else the server answered, and a control did so rightly."""
        answered = {role for role, measured in self.measured.items() if not measured.failure}
        answered -= {role for role in answered - {"subject"} if self.measured[role].is_wrong}
        return answered > {"subject"} or bool(self.witnessed and self.witnessed.effect)

    def job(self, task: str) -> Job:
        assert self.staging
        pair, asks = self.staging.pair, tuple(self.staging.setting.asks & {"hidden_states"})
        pair = pair.replace(requests=(Request(1, asks=asks),))
        if task == "write":
            return Job(DEFAULT, pair, "write", text=str(self.folder))
        plain = pair.replace(topk=0, ragged=False, compact=False)
        return Job(DEFAULT, plain, "score", text=str(self.folder))

    def due(self) -> list[str]:
        """The servers to start now. The nearest right setting stands in for a fixed tree."""
        if not self.served:
            return ["subject", *[role for role in ("fixed", "nearest") if role in self.servers][:1]]
        if not all(future.done() for future in self.served.values()):
            return []
        own, control = self.served["subject"].result(), self.served.get("fixed")
        refuses = control and is_refusal(control.result().crash, own.crash)
        return ["nearest"] if refuses and "nearest" in self.servers.keys() - self.served else []


def plan_trial(engine: Engine, subject: Subject, folder: Path) -> Trial:
    assert engine.sglang
    trial, issue, lane = Trial(subject, folder), subject.issue, engine.lane
    try:
        # A stall may show a race that no history has shown on real kernels.
        kernels = (issue.kernels if issue and subject.is_race else None) or lane.kernels
        if lane.real and issue and not issue.can_show_on(lane.architecture, kernels):
            needs = issue.installed or " or ".join(issue.architectures) or "emulated kernels"
            raise Unstaged("not seen", f"no server was started: it shows only with {needs}")
        staging = trial.staging = stage(subject.backend, subject.case, subject.is_of_drafts)
    except Unstaged as unstaged:
        trial.witnessed = Witnessed(unstaged.answer, str(unstaged), sglang=engine.sglang.version)
        return trial
    own, fixed = trees_of(engine, subject)
    if issue and fixed:  # So that the two trees differ by this issue alone.
        own = with_fixes_under(engine, issue)
    trial.servers = {"subject": (own, staging)} | ({"fixed": (fixed, staging)} if fixed else {})
    if lane.real and (found := nearest_right(engine, staging, subject.case, issue)):
        trial.nearest, trial.servers["nearest"] = found[0], (own, found[1])
    return trial


def run_trials(engine: Engine, trials: Sequence[Trial], at_once: int) -> Iterator[Trial]:
    """Yields each trial as it ends. With no GPU, only writes the models."""
    yield from (trial for trial in trials if not trial.staging)
    if not (left := {str(trial.folder): trial for trial in trials if trial.staging}):
        return
    assert engine.sglang
    version = engine.sglang.version
    pool, waiting = engine.pool_on(_plain_tree(engine)), list[Trial]()
    with ExitStack() as stack:
        threads = ThreadPoolExecutor(at_once)
        stack.callback(threads.shutdown, cancel_futures=True)
        cache = engine.cache.folder if engine.cache else Path()
        servers = stack.enter_context(closing(Servers(cache, engine.target.timeout)))

        def start_servers() -> None:
            for trial in waiting:
                for role in trial.due():
                    trial.served[role] = threads.submit(_serve, servers, trial, role)

        def jobs() -> Iterator[Job | None]:
            yield from map(_with_its_files, list(left.values()))
            while left:
                start_servers()
                ended = (t for t in waiting if all(one.done() for one in t.served.values()))
                if trial := next((one for one in ended if not one.due()), None):
                    waiting.remove(trial)
                yield trial.job("score") if trial else None

        for job, outcome in pool.run(jobs()):
            trial, failure = left[job.text], outcome.message.strip().splitlines()[-1:]
            if job.task == "write" and not failure and engine.lane.real:
                waiting.append(trial)
                start_servers()
                continue
            if job.task == "score":
                trial.measured = _measured(trial, "".join(failure))
                trial.witnessed = _judged(engine, trial)
            elif failure:
                reason = f"no server was started: its models could not be built: {failure[0]}"
                trial.witnessed = Witnessed("not seen", reason, sglang=version)
            yield left.pop(job.text)


def _plain_tree(engine: Engine) -> Tree:
    """The code before any change, with every proposed fix. Its prefills are taken to be right."""
    assert engine.sglang
    root, lane, version = (engine.base() or engine.own).root, engine.lane, engine.sglang.version
    if root and is_older(root):  # Real classes are played only on newer releases.
        root, version = find_sglang(DEFAULT_RELEASE).root, DEFAULT_RELEASE
    live = [issue for issue in engine.ledger if issue.is_live(version, lane.architecture, "real")]
    usable = [i for i in live if i.fix_works_on in ("", lane.kernels, lane.architecture)]
    return Tree("fixed", root, apply_fixes(usable, root, {}).sources)


def _with_its_files(trial: Trial) -> Job:
    assert trial.staging
    for name, content in trial.staging.files().items():
        (trial.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (trial.folder / name).write_text(json.dumps(content))
    return trial.job("write")


def _serve(servers: Servers, trial: Trial, role: str) -> Served:
    (tree, staging), asked = trial.servers[role], trial.servers["subject"][1]
    order = Order(staging.arguments(trial.folder), asked.turns(), trial.subject.is_race)
    return servers.serve(tree, order, trial.folder / role, staging.variables)


def _measured(trial: Trial, why_unscored: str) -> dict[str, Measured]:
    measured = {}
    for role, future in trial.served.items():
        served, scores = future.result(), trial.folder / f"{role}.scores.json"
        # The first token comes from the prefill.
        acceptance = [(len(r["tokens"]) - 1) / r["steps"] for r in served.replies if r["steps"]]
        if scores.exists():
            measured[role] = Measured(acceptance=acceptance, **json.loads(scores.read_text()))
        else:
            measured[role] = Measured(served.crash, served.late, why_unscored)
    return measured


def _judged(engine: Engine, trial: Trial) -> Witnessed:
    assert engine.sglang
    assert trial.staging
    measured, issue = trial.measured, trial.subject.issue
    others = fixes_under(engine, issue) if issue else []
    met = [other for other in issues_met(engine, trial.staging) if other != issue]
    unfixed = [other.id for other in met if other not in others]
    found = judge(measured["subject"], measured.get("fixed"), measured.get("nearest"), unfixed)
    detail = f"with stalled streams, {found.detail}" if trial.subject.is_race else found.detail
    if others:
        detail += f"; both trees have the fix of {' and '.join(o.id for o in others)}"
    return replace(found, detail=detail, model=trial.staging.models, sglang=engine.sglang.version)
