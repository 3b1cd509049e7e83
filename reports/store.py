"""A run's folder."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from specdiff.cases.errors import UsageError
from specdiff.cases.files import FORMAT, convert, read_json, write_json
from specdiff.reports.records import Result, RevertCheck, RevertChecks, Run


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._run, self._results = path / "run.json", path / "results.jsonl"

    def require_unused(self) -> None:
        if self._results.exists() and self._results.stat().st_size:
            raise UsageError(
                f"{self.path} already holds a run; choose another --out, or finish it with --resume"
            )

    def begin(self, run: Run) -> None:
        try:
            (self.path / "failures").mkdir(parents=True, exist_ok=True)
            write_json(self._run, run)
            self._results.touch()
        except OSError as error:
            raise UsageError(
                f"cannot write to {self.path}: {error.strerror}; choose another --out"
            ) from error

    def run(self) -> Run:
        return read_json(self._run, Run)

    def append(self, result: Result) -> None:
        # One write in append mode: whole if we are killed, and safe beside other writers.
        with self._results.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(result) + b"\n")

    def results(self) -> Iterator[Result]:
        """A last line that was cut off is passed over."""
        with self._results.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    document = msgspec.json.decode(line)
                except msgspec.DecodeError as error:
                    if line.endswith(b"\n") and line.strip():
                        raise UsageError(
                            f"{self._results}, line {number}: {error}; delete that line"
                        ) from error
                    continue
                yield convert(self._results, document, Result)

    def drop_unfinished_line(self) -> None:
        data = self._results.read_bytes()
        os.truncate(self._results, data.rfind(b"\n") + 1)

    def save_revert_checks(self, checks: list[RevertCheck]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        write_json(self.path / "reverts.json", RevertChecks(FORMAT, checks))

    def revert_checks(self) -> list[RevertCheck]:
        path = self.path / "reverts.json"
        return read_json(path, RevertChecks).reverts if path.exists() else []

    def save_failure(self, result: Result) -> Path:
        """The result itself is the case file, so it also says what went wrong."""
        path = self.path / "failures" / f"{result.case_id}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.touch(exist_ok=False)
        except FileExistsError:  # Failures on two backends often shrink to the same case.
            path = path.with_stem(f"{result.case_id}-{result.backend}")
        write_json(path, result)
        return path
