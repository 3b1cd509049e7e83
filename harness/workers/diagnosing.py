"""The tasks that look into a failure: where it comes from, its timeline, and a debugger."""

from collections.abc import Callable

from msgspec.structs import replace

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.history.timeline import timeline_of
from specdiff.harness.oracles.model.script import ModelScript
from specdiff.harness.trace.log import Trace, decode
from specdiff.harness.workers.locating.debugger import Breakpoint, post_mortem
from specdiff.harness.workers.locating.origins import Locator
from specdiff.harness.workers.messages import Job, Outcome

# Runs the job's case with this trace, and hands any violation to the function.
Run = Callable[[Trace, Callable[[Violation], None]], Outcome]


def locate(job: Job, run: Run) -> Outcome:
    assert job.suspect
    with (locator := Locator(job.suspect)):
        outcome = run(locator, lambda violation: None)
    return replace(outcome, origins=locator.origins() if outcome.failed else [])


def draw(job: Job) -> Outcome:
    script = ModelScript(job.case) if job.case.has_real_models else Script(job.case)
    timeline = timeline_of(script, list(decode(job.text)), job.suspect, job.rank)
    return Outcome("pass", timeline=timeline)


def debug(job: Job, run: Run) -> Outcome:
    if not (job.stop_at and job.stop_at.hit):
        return run(Trace(), lambda violation: post_mortem(violation.__cause__ or violation))
    with (stop := Breakpoint(job.stop_at)):
        outcome = run(stop, lambda violation: None)
    if not stop.stopped:
        print(f"this time, the case did not reach {job.stop_at.frames[0]}")
    return outcome
