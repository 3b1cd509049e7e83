"""Plays each history of this folder on the default SGLang, and stores its trace beside it."""

from pathlib import Path

from specdiff.cases.files import load_case
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Target

if __name__ == "__main__":
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        for file in sorted(Path(__file__).absolute().parent.glob("*.json")):
            job = Job("fa3", load_case(file).case, "record", text=str(file.with_suffix(".jsonl")))
            [(_, outcome)] = engine.start().run([job])
            assert outcome.verdict == "pass", outcome.message
