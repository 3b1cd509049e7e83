"""Keeps track of which cases ran which changed lines, or came close to them."""

import difflib
import importlib.util
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from specdiff.harness.search.engine import Trial
from specdiff.harness.studies.changes.lines import ChangedLine, lines_in_functions
from specdiff.harness.workers.messages import Job
from specdiff.reports.records import Changes
from specdiff.reports.tally import JUDGED


class LineReach:
    def __init__(self, lines: Sequence[ChangedLine]) -> None:
        self.lines = lines
        self.files = tuple(sorted({line.file for line in lines if line.function or line.shown_by}))
        self.hits: dict[ChangedLine, list[Job]] = defaultdict(list)
        # For a line in a function: the cases that got furthest towards it, and to which line.
        self.near: dict[ChangedLine, tuple[int, list[Job]]] = {}
        self.entering: list[Job] = []  # cases that ran any function of a changed file
        self._surveyed: set[tuple[str, bool]] = set()  # backends, in passes or in histories
        self._entered_by: dict[str, set[str]] = defaultdict(set)  # the backends, by file

    def add(self, trial: Trial) -> None:
        result = trial.result
        if not (result.verdict in JUDGED or result.confirmed):
            return
        job, ran = Job(result.backend, result.case), {}
        for file, arcs in trial.outcome.arcs.items():
            numbers = {end for _, end in arcs if end > 0}
            if text := trial.sources.get(file):
                on_disk = numbers_on_disk(file, text)
                numbers = {on_disk[number] for number in numbers if number in on_disk}
            ran[file] = numbers
        # A backend may import a file, and never call it.
        entered = [file for file in ran if not ran[file].isdisjoint(lines_in_functions(file))]
        self._surveyed.add((job.backend, job.case.is_history))
        for file in entered:
            self._entered_by[file].add(job.backend)
        if entered:
            self.entering.append(job)
        for line in self.lines:
            if not (numbers := ran.get(line.file, set())):
                continue
            if not line.shown_by.isdisjoint(numbers):
                self.hits[line].append(job)
            elif above := numbers.intersection(range(line.function.start + 1, line.number)):
                furthest, jobs = self.near.get(line, (0, []))
                if max(above) > furthest:
                    self.near[line] = (max(above), [job])
                elif max(above) == furthest:
                    jobs.append(job)

    def belongs_to_others(self, job: Job) -> bool:
        """Whether other backends have run each changed file, and this one, though tried, none."""
        users = (self._entered_by[line.file] if line.function else set() for line in self.lines)
        tried = (job.backend, job.case.is_history) in self._surveyed
        return tried and all(names and job.backend not in names for names in users)

    def leads(self, line: ChangedLine) -> list[Job]:
        return self.hits.get(line) or self.near.get(line, (0, []))[1]

    def summary(self, *, require_all: bool = False) -> Changes:
        unreached = defaultdict(list)
        for line in self.lines:
            if line not in self.hits:
                unreached[line.name].append(line.number)
        return Changes(
            reached=len(self.hits),
            unreached=dict(unreached),
            require_all=require_all,
            untested=self.untested(),
        )

    def untested(self) -> list[str]:
        """The required functions and compiled files of which no changed line ran."""
        required = [line for line in self.lines if line.required]
        ran = {(line.name, line.owner) for line in required if line in self.hits}
        ran |= {(name, "") for name, _ in ran}
        # A line that only defines a name for other files cannot be seen to run.
        visible = [r for r in required if r.owner or r.shown_by or not r.name.endswith(".py")]
        wanted = visible or ([] if ran else required)
        places = dict.fromkeys((line.name, line.owner) for line in wanted)
        return [
            f"no changed line of {f'{owner} in ' if owner else ''}{name} ran"
            for name, owner in places
            if (name, owner) not in ran
        ]


@lru_cache(maxsize=256)
def numbers_on_disk(file: str, patched: str) -> dict[int, int]:
    """Maps patched line numbers to those on disk, for the lines that no patch changed."""
    on_disk = importlib.util.decode_source(Path(file).read_bytes()).split("\n")
    blocks = difflib.SequenceMatcher(None, patched.split("\n"), on_disk).get_matching_blocks()
    return {a + n + 1: b + n + 1 for a, b, size in blocks for n in range(size)}
