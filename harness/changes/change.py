"""A checkout's change, as `specdiff suite --changed` tests it."""

import sys
from pathlib import Path

from specdiff.cases.errors import UsageError
from specdiff.ci.changes import Affected, affected_by, changed_paths
from specdiff.harness.changes.lines import lines_to_run
from specdiff.harness.changes.reach import Reach
from specdiff.harness.changes.session import backends_to_survey, describe_changes, search_changes
from specdiff.harness.engine import Engine
from specdiff.harness.exits import Exit
from specdiff.harness.machine import choose_lane
from specdiff.harness.settings import Search, Target
from specdiff.reference.modes import SINGLE_FORWARD_MODES
from specdiff.reports.store import RunFolder

_PASS_GROUPS = ("attention", "known", "spec/draft", "spec/verify")
_HISTORY_GROUPS = ("known", "spec/engine", "spec/loop")


class Change:
    def __init__(self, checkout: Path, base: str) -> None:
        if not checkout.is_dir():
            raise UsageError(f"--changed needs a checkout, and {checkout} is none; check --sglang")
        self.checkout, self._base = checkout, base
        self._paths = changed_paths(checkout, base)
        self._reach = Reach(lines_to_run(checkout, base, self._paths))
        self.findings = ""  # which lines ran, once they have been searched for

    @property
    def has_lines(self) -> bool:
        return bool(self._reach.lines)

    def search(
        self, target: Target, search: Search, workers: int, out: Path, require_all: bool
    ) -> Exit:
        if not self.has_lines:
            return Exit.CLEAN
        lane = choose_lane(target.device, target.gpu_class)[0]
        backends = search.backends or backends_to_survey(lane, affected_by(self._paths).backends)
        folder = RunFolder(out / "changed")
        folder.require_unused()
        with Engine(target, backends, workers) as engine:
            code = search_changes(engine, search, self._reach, folder, require_all=require_all)
        self.findings = describe_changes(self._reach.summary(require_all=require_all), lane)
        return code

    def affected(self, *, by_path: bool = False) -> Affected:
        """For traced files, by the cases that ran them. For the others, by their paths."""
        guessed = affected_by(self._paths)
        if by_path or not self.findings:
            return guessed
        # Lines that no trace can show: compiled, deleted, or constants for other files.
        untraced = {line.name for line in self._reach.lines if not line.witnesses}
        affected = affected_by(p for p in self._paths if p in untraced or not p.endswith(".py"))
        for job in self._reach.entering:
            groups = _PASS_GROUPS if job.case.mode in SINGLE_FORWARD_MODES else _HISTORY_GROUPS
            affected |= Affected(groups, (job.backend,))
        # These compare stand-ins with kernels, which no case does.
        return affected | Affected(("kernels",) * ("kernels" in guessed.groups), guessed.backends)

    def files_among(self, files: list[Path], root: Path, *, by_path: bool = False) -> list[Path]:
        affected = self.affected(by_path=by_path)
        on = ", ".join(affected.backends) or "every backend"
        touched = f"{', '.join(affected.groups)} on {on}" if affected.groups else "nothing"
        print(f"the changes since {self._base} affect {touched}", file=sys.stderr)
        return [f for f in files if any(f.is_relative_to(root / g) for g in affected.groups)]
