"""Has the outputs of real classes compared between two versions of the code."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from specdiff.cases.case import Case, Request
from specdiff.cases.known import KnownIssue
from specdiff.cases.models.histories import MODEL_FIELDS
from specdiff.cases.models.records import DEFAULT
from specdiff.harness.search.waivers.review import Ruling, Waivers, covering
from specdiff.harness.workers.messages import Job, Outcome, with_note
from specdiff.harness.workers.pool import Pool
from specdiff.harness.workers.trees import Pools, Tree

STEPS, CONTEXT_LEN = 3, 48


def of_its_models(job: Job) -> Job:
    """One job for all histories with these classes, configs and pages."""
    case = job.case
    pair = Case(
        case.mode,
        (Request(1),),
        **{name: getattr(case, name) for name in ("algorithm", "dtype", *MODEL_FIELDS)},
        topk=1,
        steps=STEPS,
        draft_tokens=STEPS + 1,
        page_size=case.page_size,
        context_len=CONTEXT_LEN,
    )
    return Job(job.backend, pair, "outputs")


class OldOutputs:
    """What the models gave before a change."""

    def __init__(self) -> None:
        self._outputs: dict[Job, Outcome] = {}

    def compared(
        self, jobs: Iterable[Job], old_code: Callable[[], Pool], new_code: Callable[[], Pool]
    ) -> dict[Job, Outcome]:
        """For each job, a failure if its models compute something else now."""
        pairs = {job: of_its_models(job) for job in jobs}
        if missing := [pair for pair in dict.fromkeys(pairs.values()) if pair not in self._outputs]:
            self._outputs.update(old_code().run(missing))
        ran = {pair for pair in pairs.values() if self._outputs[pair].verdict == "pass"}
        asked = {replace(pair, text=self._outputs[pair].trace): pair for pair in ran}
        outcomes = {asked[job]: outcome for job, outcome in (new_code().run(asked) if ran else ())}
        new = Outcome("unsupported", message="its models do not run there")
        return {job: outcomes.get(pair, new) for job, pair in pairs.items()}


class Comparison:
    """Fails the histories that pass their oracles, though their models have changed."""

    def __init__(self, own: Tree, waivers: Waivers, exempt: set[str]) -> None:
        self._own, self._waivers, self._exempt, self._old = own, waivers, exempt, OldOutputs()
        self._outcomes: dict[Job, Outcome] = {}  # by the job of its models

    def may_fail(self, job: Job) -> bool:
        case = job.case
        if not case.has_real_models or self._exempt & {case.model, case.draft}:
            return False
        return not (known := self._outcomes.get(of_its_models(job))) or known.verdict != "pass"

    def rulings(self, passes: dict[Job, Outcome], pools: Pools) -> Iterator[Ruling]:
        new = [pair for pair in map(of_its_models, passes) if pair not in self._outcomes]
        old_code = partial(pools.on, (new and self._waivers.base()) or self._own)
        for pair, outcome in self._old.compared(
            new, old_code, partial(pools.on, self._own)
        ).items():
            is_meant = outcome.failed and self._fixes_an_issue(pair, pools)
            self._outcomes[pair] = Outcome("pass") if is_meant else outcome
        for job, outcome in passes.items():
            if (compared := self._outcomes[of_its_models(job)]).failed:
                yield Ruling(job, replace(compared, arcs=outcome.arcs), self._own)
            elif compared.verdict == "pass":
                yield Ruling(job, outcome, self._own)
            else:
                reason = compared.message.strip().splitlines()[-1]
                note = f"{job.case.draft} is not compared with the base: {reason}"
                yield Ruling(job, with_note(outcome, note), self._own)

    def _fixes_an_issue(self, pair: Job, pools: Pools) -> bool:
        """Such a change is meant to give other outputs."""
        liveness = self._waivers.liveness
        liveness.also_on([DEFAULT])
        self._waivers.settle(pools, _concerning(pair, liveness.relevant))
        return bool(_concerning(pair, liveness.fixed_by_change))


def _concerning(pair: Job, issues: list[KnownIssue]) -> list[KnownIssue]:
    around = covering(pair, (issue for issue in issues if issue.effect != "crash"))
    names = {pair.case.model, pair.case.draft}
    return [i for i in issues if i in around or names & {i.case.model, i.case.draft}]
