"""Plays each history of this folder on the default SGLang, and stores its trace beside it."""

from pathlib import Path

from specdiff.cases.files import load_case
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Target

if __name__ == "__main__":
    files = sorted(Path(__file__).parent.glob("*.json"))
    jobs = {Job("fa3", load_case(file).case, "record"): file for file in files}
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        for job, outcome in engine.pool_on(engine.own).run(list(jobs)):
            assert outcome.verdict == "pass", outcome.message
            jobs[job].with_suffix(".jsonl").write_text(outcome.trace)
