"""A run's folder."""

import codecs
import contextlib
import errno
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from filelock import BaseFileLock, FileLock, Timeout

from specdiff.cases.errors import UsageError
from specdiff.cases.files import FORMAT, convert, read_json, write_json
from specdiff.reports.records import (
    Mutation,
    Result,
    RevertCheck,
    RevertChecks,
    Row,
    Run,
    TestOutcome,
)

L = TypeVar("L", Result, Row, TestOutcome)
_CLAIMED = "SPECDIFF_CLAIMED_OUT"
_claimed: dict[str, BaseFileLock] = {}


def default_out() -> Path:
    return Path("specdiff-runs") / f"{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._run, self._results = path / "run.json", path / "results.jsonl"
        self._tests = path / "tests.jsonl"

    def claim(self) -> None:
        """Keeps other runs out of the folder until this process ends. Its own children may join."""
        place = str(self.path.resolve())
        if place in _claimed or os.environ.get(_CLAIMED) == place:
            return
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            _claimed[place] = FileLock(self.path / ".lock", blocking=False)
            _claimed[place].acquire()
        except Timeout as error:
            del _claimed[place]
            raise UsageError(f"another run is using {self.path}; choose another --out") from error
        except OSError as error:
            raise self._unwritable(error) from error
        os.environ[_CLAIMED] = place

    def _unwritable(self, error: OSError) -> UsageError:
        return UsageError(f"cannot write to {self.path}: {error.strerror}; choose another --out")

    def require_unused(self) -> None:
        if any(path.exists() and path.stat().st_size for path in (self._results, self._tests)):
            raise UsageError(
                f"{self.path} already holds a run; choose another --out"
                " (`specdiff run --resume` finishes a stopped search)"
            )

    def begin(self, run: Run) -> None:
        self.claim()
        self.require_unused()  # Another run may have come and gone meanwhile.
        try:
            (self.path / "failures").mkdir(parents=True, exist_ok=True)
            write_json(self._run, run)
            self._results.touch()
        except OSError as error:
            raise self._unwritable(error) from error

    def amend(self, **changes: object) -> None:
        write_json(self._run, msgspec.structs.replace(self.run(), **changes))

    def finish(self) -> None:
        """Marks the run as finished. Until then, reports take it for one that was stopped."""
        self.amend(unfinished=False)

    @property
    def has_run(self) -> bool:
        """Whether there is a run.json. A folder may hold only reverts.json."""
        return self._run.exists()

    def run(self) -> Run:
        return read_json(self._run, Run)

    def append(self, record: Result | TestOutcome) -> None:
        path = self._results if isinstance(record, Result) else self._tests
        # One write in append mode: whole if we are killed, and safe beside other writers.
        line = msgspec.json.encode(record) + b"\n"
        with path.open("ab", buffering=0) as file:
            if file.write(line) < len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    def results(self, containing: str = "") -> Iterator[Result]:
        return _lines(self._results, Result, containing.encode())

    def rows(self) -> Iterator[Row]:
        return _lines(self._results, Row)

    def tests(self) -> list[TestOutcome]:
        return list(_lines(self._tests, TestOutcome)) if self._tests.exists() else []

    def failures(self) -> dict[Path, Result]:
        """The saved failures. A damaged file is skipped: its failure is among the results too."""
        found = {}
        for path in sorted((self.path / "failures").glob("[!.]*.json")):
            try:
                found[path] = read_json(path, Result)
            except UsageError as error:
                print(f"specdiff: passing over {error}", file=sys.stderr)
        return found

    def drop_unshrunk_failures(self, searched: Collection[tuple[str, str]]) -> None:
        """Deletes saved failures that only repeat a result in `searched`: (backend, case id)."""
        for path, failure in self.failures().items():
            if (failure.backend, failure.case_id) in searched:
                for file in (path, *self._logs_of(path)):
                    file.unlink(missing_ok=True)

    def drop_unfinished_line(self) -> None:
        data = self._results.read_bytes()
        os.truncate(self._results, data.rfind(b"\n") + 1)

    def save_revert_checks(self, checks: list[RevertCheck]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / "reverts.json", RevertChecks(FORMAT, checks))

    def revert_checks(self) -> list[RevertCheck]:
        path = self.path / "reverts.json"
        return read_json(path, RevertChecks).reverts if path.exists() else []

    def reserve(self, name: Literal["mutants.json", "reverts.json"]) -> None:
        if (self.path / name).exists():
            raise UsageError(f"{self.path} already holds {name}; choose another --out")
        self.claim()

    def save_mutation(self, mutation: Mutation) -> None:
        write_json(self.path / "mutants.json", mutation)

    def save_failure(self, result: Result, log: str = "", trace: str = "") -> Path:
        """Saves a failed result, which also serves as its case file, and returns the path."""
        path = self.path / "failures" / f"{result.case_id}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.touch(exist_ok=False)
        except FileExistsError:  # Failures on two backends often shrink to the same case.
            if _backend_in(path) != result.backend:
                path = path.with_stem(f"{result.case_id}-{result.backend}")
        write_json(path, result)
        for kept, text in zip(self._logs_of(path), (log, trace), strict=True):
            if text:
                kept.parent.mkdir(exist_ok=True)
                kept.write_text(text, "utf-8")
        return path

    def _logs_of(self, failure: Path) -> list[Path]:
        return [self.path / "logs" / f"{failure.stem}{end}" for end in (".log", ".trace.jsonl")]


def _backend_in(path: Path) -> str | None:
    """The backend of a saved failure; None if the file is damaged or still being written."""
    try:
        return read_json(path, Result).backend
    except UsageError:
        return None


def _lines(path: Path, schema: type[L], containing: bytes = b"") -> Iterator[L]:
    """Reads the records of a JSON Lines file. A last line that was cut off is skipped."""
    decode = msgspec.json.Decoder(schema).decode
    with path.open("rb") as file:
        if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise UsageError(f"{path} is UTF-16; save it as UTF-8")
        for number, line in enumerate(file, 1):
            if containing not in line or not line.strip():
                continue
            with contextlib.suppress(ValueError):
                if (record := decode(line)).format == FORMAT:
                    yield record
                    continue
            try:
                yield convert(path, msgspec.json.decode(line.removeprefix(codecs.BOM_UTF8)), schema)
            except ValueError as error:
                if line.endswith(b"\n"):
                    raise UsageError(f"{path}, line {number}: {error}; delete that line") from error


def find_runs(paths: Iterable[Path]) -> list[RunFolder]:
    """The runs in these folders or below them, as when a CI matrix's artifacts are downloaded."""
    found: dict[Path, RunFolder] = {}
    for path in paths:
        marks = sorted(m for name in ("run.json", "reverts.json") for m in path.rglob(name))
        if not marks:
            way_out = "its folder" if path.is_file() else "a folder that --out has written"
            raise UsageError(f"{path} holds no run; give {way_out}")
        found |= {mark.parent.resolve(): RunFolder(mark.parent) for mark in marks}
    return list(found.values())
