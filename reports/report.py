"""What every report format shows, gathered from one or more runs."""

import itertools
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import Any
from urllib.parse import quote

import msgspec
import pandas as pd

from specdiff.cases.known import load_known_issues
from specdiff.ci.gpu_classes import TRIED_ON_HARDWARE
from specdiff.ci.registry import read_shard
from specdiff.reference.modes import Mode
from specdiff.reports.diagnosis import describe_cause, describe_diagnosis
from specdiff.reports.options import replay_command
from specdiff.reports.records import Result, Row, Run
from specdiff.reports.store import RunFolder
from specdiff.reports.summary import NOT_RUN, VERDICTS, Cells, cell_texts
from specdiff.reports.tally import NOT_TESTED, Gap, Kind, Tally, counted

PROBLEMS = ("fail", "crash", "error")
EXERCISED = ("pass", "known", "fail", "crash")
MAX_FAILURES = 100
MAX_MESSAGE = 2000
_CAUSE = ["folder", "verdict", "oracle", "cause"]


@dataclass(frozen=True)
class Failure:
    result: Result
    lane: str
    alike: int  # the results of its run that failed in this way
    replay: str

    @property
    def heading(self) -> str:
        r = self.result
        return f"{r.verdict.upper()} {r.backend} {r.mode} {r.execution}, {self.lane}"

    @property
    def message(self) -> str:
        r = self.result
        return clipped(f"{r.oracle}: {r.message}" if r.oracle else r.message)

    @property
    def cause(self) -> str:
        diagnosis = self.result.diagnosis
        return clipped("\n".join(describe_cause(diagnosis))) if diagnosis else ""

    @property
    def story(self) -> str:
        """Its message, cause and timeline."""
        diagnosis = clipped("\n".join(describe_diagnosis(self.result.diagnosis)))
        return "\n".join(filter(None, (self.message, diagnosis)))


def clipped(message: str) -> str:
    return message if len(message) <= MAX_MESSAGE else f"{message[:MAX_MESSAGE]} [cut short]"


def findings_page() -> str:
    """Where docs/findings.md can be read. A comment on GitHub needs a whole address."""
    server, repository = map(os.environ.get, ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY"))
    repository = os.environ.get("SPECDIFF_REPOSITORY", repository)
    home = f"{server or 'https://github.com'}/{repository}/blob/HEAD/" if repository else ""
    return quote(f"{home}docs/findings.md", safe=":/")


def lane_of(run: Run) -> str:
    return f"{run.kernels} {run.architecture}"


class Report:
    def __init__(self, folders: list[RunFolder]) -> None:
        self.runs = {folder: folder.run() for folder in folders if folder.has_run}
        self.reverts = [check for folder in folders for check in folder.revert_checks()]
        self.tests = [test for folder in self.runs for test in folder.tests()]
        rows = (
            (index, lane, *msgspec.structs.astuple(row))
            for index, (folder, run) in enumerate(self.runs.items())
            for lane in [lane_of(run)]
            for row in folder.rows()
        )
        frame = pd.DataFrame(rows, columns=["folder", "lane", *Row.__struct_fields__])
        self.frame = frame.astype({"headroom": float, "confirmed": bool}).fillna({"oracle": ""})

    @cached_property
    def totals(self) -> dict[str, int]:
        counts = self.frame["verdict"].value_counts()
        return {verdict: int(counts[verdict]) for verdict in VERDICTS if verdict in counts}

    @cached_property
    def tallies(self) -> list[Tally]:
        """A tally for each run."""
        tallies = [Tally() for _ in self.runs]
        groups = self.frame.fillna({"known_issue": ""}).groupby(["folder", *Kind._fields])
        sizes: dict[Any, int] = groups.size().to_dict()
        for (index, *kind), count in sizes.items():
            tallies[index].kinds[Kind(*kind)] = count
        return tallies

    @cached_property
    def gaps(self) -> list[tuple[str, Gap]]:
        """Each run's gaps, with its lane. Another run does not fill one: its setup may differ."""
        runs = zip(self.runs.values(), self.tallies, strict=True)
        return [(lane_of(run), gap) for run, tally in runs for gap in tally.gaps(run.asked)]

    @cached_property
    def untested(self) -> list[tuple[str, str]]:
        """What was not tested, and why. Any entry keeps the runs from passing."""
        entries = [(f"{g.backend} {g.mode}, {lane}", g.reason) for lane, g in self.gaps]
        entries += [(t.id, clipped(t.message)) for t in self.tests if t.outcome == NOT_TESTED]
        for folder, run in self.runs.items():
            if run.unfinished:
                why = "it was stopped, or is still running"
                entries.append((f"the rest of {folder.path}", why))
            whole = "the deployment" if run.options.get("search", {}).get("parts") else "the search"
            entries += [(whole, what) for what in run.untested]
            if run.changes and not run.changes.tested:
                reasons = run.changes.untested or [run.changes.summary]
                entries += [("the change", reason) for reason in reasons]
        return list(dict.fromkeys([*entries, *self._missing_shards()]))

    def _missing_shards(self) -> Iterator[tuple[str, str]]:
        """Runs are shards of one search if they differ in nothing else."""
        searches: dict[tuple[str, str, int], set[int]] = {}
        for run in self.runs.values():
            search = dict(run.options.get("search", {}))
            index, count = read_shard(search.pop("share", None))
            same = repr((search, run.patches, run.commit, run.versions.get("sglang")))
            searches.setdefault((same, lane_of(run), count), set()).add(index)
        for (_, lane, count), present in searches.items():
            if absent := [str(index) for index in range(1, count + 1) if index not in present]:
                named = shorten(", ".join(absent), 60)
                yield f"shard {named} of {count}, {lane}", "its folder was not given"

    @property
    def unreached(self) -> list[tuple[str, str]]:
        """The changed lines that no judged case ran, by file."""
        changes = [run.changes for run in self.runs.values() if run.changes]
        return list(dict.fromkeys(entry for found in changes for entry in found.unreached_spans))

    @property
    def failed_tests(self) -> list[tuple[str, str]]:
        return [(t.id, clipped(t.message)) for t in self.tests if t.outcome == "failed"]

    @property
    def status(self) -> str:
        broken = any(check.verdict == "fail" for check in self.reverts)
        if broken or self.failed_tests or any(f.result.verdict in PROBLEMS for f in self.failures):
            return "failed"
        checked = any(check.verdict == "pass" for check in self.reverts)
        checked |= any(test.outcome == "passed" for test in self.tests)
        if self.untested:
            return NOT_TESTED
        return "passed" if checked or self.totals.keys() & set(EXERCISED) else "nothing ran"

    @property
    def headline(self) -> str:
        counts = counted(self.totals.items(), sum(self.confirmed.values()))
        if self.failed_tests:
            counts.append(f"failed tests: {len(self.failed_tests)}")
        if self.reverts and not counts:
            held = sum(check.verdict == "pass" for check in self.reverts)
            counts = [f"{held} of {len(self.reverts)} reverts pass"]
        if self.status == "nothing ran":
            return f"specdiff: nothing ran{''.join(f', {count}' for count in counts)}"
        return f"specdiff {self.status}: {', '.join(counts) or 'no cases'}"

    def describe_runs(self) -> list[str]:
        lines = []
        for run in self.runs.values():
            subject = [run.sglang, *run.patches]
            where = f"real kernels on {run.device}"
            if run.kernels != "real":
                where = f"emulated kernels, {run.architecture} code paths, on a CPU"
                if run.architecture not in TRIED_ON_HARDWARE:
                    where += ", never run on that hardware"
            lines.append(f"{', '.join(subject)}; seed {run.seed}; {where}")
        return list(dict.fromkeys(lines))

    @cached_property
    def coverage(self) -> dict[str, pd.DataFrame]:
        """For each lane, modes down and backends across. A cell lists its verdicts."""
        tables = {}
        for lane in dict.fromkeys(map(lane_of, self.runs.values())):
            planned, total = Cells(), Tally()
            for run, tally in zip(self.runs.values(), self.tallies, strict=True):
                if lane_of(run) == lane:
                    total.kinds += tally.kinds
                    for backend, modes in run.unsupported.items():
                        planned |= {(mode, backend): "unsupported" for mode in modes}
            if cells := cell_texts(planned, total, (g for own, g in self.gaps if own == lane)):
                table = pd.Series(cells).unstack().reindex([mode.value for mode in Mode])
                tables[lane] = table.fillna(NOT_RUN)
        return tables

    @cached_property
    def counts(self) -> dict[tuple[str, str, str], dict[str, int]]:
        """For each lane, mode and backend, the number of each verdict."""
        sizes = self.frame.groupby(["lane", "mode", "backend", "verdict"]).size()
        table = sizes.unstack(fill_value=0).reindex(columns=VERDICTS, fill_value=0)
        return table.to_dict("index")  # type: ignore[return-value]

    @cached_property
    def headroom(self) -> pd.DataFrame:
        """The unused share of the numeric bound, over the passes of each lane and backend."""
        passes = self.frame.dropna(subset="headroom").groupby(["lane", "backend"])["headroom"]
        return passes.agg(["count", "min", "median"]).reset_index()

    @cached_property
    def known(self) -> dict[str, int]:
        return dict(sum((tally.known() for tally in self.tallies), Counter[str]()).most_common())

    @cached_property
    def entries(self) -> dict[str, str]:
        """A link to the entry of each known issue that is in specdiff's own ledger."""
        own = {issue.id for issue in load_known_issues()} if self.known else set()
        return {name: f"{findings_page()}#{name}" for name in self.known if name in own}

    @cached_property
    def confirmed(self) -> Counter[str]:
        return sum((tally.known(confirmed=True) for tally in self.tallies), Counter[str]())

    @cached_property
    def _causes(self) -> dict[tuple[int, str, str, str], int]:
        problems = self.frame[self.frame["verdict"].isin(PROBLEMS)].groupby(_CAUSE)
        return problems.size().to_dict()  # type: ignore[return-value]

    @cached_property
    def failures(self) -> list[Failure]:
        return list(itertools.islice(self._all_failures(), MAX_FAILURES))

    @property
    def omission(self) -> str:
        note = f"Only the first {MAX_FAILURES} failures are shown; the CSV has them all."
        return note if len(self.failures) == MAX_FAILURES else ""

    def _all_failures(self) -> Iterator[Failure]:
        """The shrunk cases, and an example of each cause that has none."""
        causes = self._causes
        for index, (folder, run) in enumerate(self.runs.items()):
            target, shrunk = _options_for_replay(run), set()
            for path, result in folder.failures().items():
                shrunk.add(key := (index, result.verdict, result.oracle or "", result.cause))
                alike = causes.get(key, 1)
                replay = replay_command(path, target, fixed=result.fixed)
                yield Failure(result, lane_of(run), alike, replay)
            left = {k: v for k, v in causes.items() if k[0] == index and k not in shrunk}
            for result in folder.results() if left else ():
                key = (index, result.verdict, result.oracle or "", result.cause)
                if alike := left.pop(key, 0):
                    replay = _replay_from_line(folder, result, target)
                    yield Failure(result, lane_of(run), alike, replay)
                    if not left:
                        break


def _options_for_replay(run: Run) -> dict[str, Any]:
    """The run's target options, with its release named, since the default may have changed."""
    target, version = run.options.get("target", {}), run.versions.get("sglang", "")
    is_release = re.fullmatch(r"\d+(\.\d+)+(\.post\d+)?", version) and not run.commit
    return {**target, "sglang": target.get("sglang") or (version if is_release else None)}


def _replay_from_line(folder: RunFolder, result: Result, target: dict[str, object]) -> str:
    name, stored = Path(f"{result.case.id}.json"), str(folder.path / "results.jsonl")
    save = shlex.join(["grep", "-m1", result.case.id, stored])
    replay = replay_command(name, target, fixed=result.fixed)
    return f"{save} > {name} && {replay} --backend {shlex.quote(result.backend)}"
