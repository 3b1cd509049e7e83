"""Which known issues a change may have fixed. Trying all of them would take minutes."""

from collections.abc import Iterable

from specdiff.cases.known import KnownIssue
from specdiff.cases.patches import Patch, load_patches
from specdiff.harness.search.waivers.review import covering
from specdiff.harness.workers.messages import Job


class FixHints:
    def __init__(self, changed_files: Iterable[str]) -> None:
        # As `srt.mem_cache.utils.`. A package's own file stands for all that it may export.
        within = (f"/{path}".rpartition("/sglang/")[2] for path in changed_files)
        self._modules = tuple(
            path.removesuffix("py").removesuffix("__init__.").replace("/", ".") for path in within
        )
        self._passed_in: set[str] = set()

    def add_pass(self, job: Job, issues: Iterable[KnownIssue]) -> None:
        others = (issue for issue in issues if issue.id not in self._passed_in)
        self._passed_in |= {issue.id for issue in covering(job, others)}

    def suggest_a_fix_of(self, issue: KnownIssue) -> bool:
        if issue.id in self._passed_in or not issue.fix_variants():
            return True
        return self.lie_in_a_changed_file(p for f in issue.fix_variants() for p in load_patches(f))

    def lie_in_a_changed_file(self, patches: Iterable[Patch]) -> bool:
        targets = (patch.target.removeprefix("sglang.") for patch in patches)
        return any(target.startswith(self._modules) for target in targets)
