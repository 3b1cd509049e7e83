"""A crash in the lines that a fix replaces or goes around is no known issue."""

import ast
import difflib
import json
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import pytest

from specdiff.cases.known import load_known_issues
from specdiff.ci.gpu_classes import Architecture
from specdiff.ci.register import register_cuda_ci, register_emulated_ci, run_file
from specdiff.harness.environment.patching.fixes import apply_fixes, needed_by
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.workers.messages import Job, Outcome

register_emulated_ci(est_time=120)
register_cuda_ci(est_time=300, stage="nightly", runner_config="1-gpu-large")
register_cuda_ci(est_time=60, stage="nightly", runner_config="4-gpu-b200")

pytestmark = pytest.mark.xdist_group("second faults")

# SGLang's patched lines run this. It has no file here, since SGLang takes each for a test.
CONDITION = """
import sys
import traceback
from pathlib import Path

from specdiff.harness.environment.patching.hook import _installed


def is_due(case_id, size_file, curable):
    # Only in this case. A curable one ends once a fix is applied, as if the fix went around it.
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    job = next(frame for frame in frames if frame.f_code.co_name == "perform").f_locals["job"]
    size = sum(map(len, _installed.values()))
    cured = curable and size != int(Path(size_file).read_text())
    return job.case.id == case_id and not cured
"""


def lines_of(issue, ledger, root):
    """Each file and line that the issue's fix changes, or that follows a line which it adds."""
    for path, fixed in apply_fixes([*needed_by(issue, ledger), issue], root, {}).sources.items():
        old = Path(path).read_text().split("\n")
        edits = difflib.SequenceMatcher(None, old, fixed.split("\n")).get_opcodes()
        for action, start, end, _, _ in edits:
            if action != "equal":
                yield from ((path, at + 1) for at in range(start, max(end, start + 1)))


def functions_in(scope, name):
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from functions_in(node, f"{name}.{node.name}")
        elif isinstance(node, ast.FunctionDef):
            yield f"{name}.{node.name}", node


def patches_for(path, module, crashes):
    """Puts each crash before the statement of its line, or else before the function's last."""
    lines = Path(path).read_text().split("\n")
    for target, function in functions_in(ast.parse("\n".join(lines)), module):
        inner = [n for n in ast.walk(function) if isinstance(n, ast.stmt) and n is not function]
        inner = [n for n in inner if not lines[n.lineno - 1].lstrip().startswith("elif")]
        before = defaultdict(set)
        for number, crash in crashes:
            # A fix that only changes the parameters goes around nothing, and so cures no crash.
            crash = crash.format(curable=number >= function.body[0].lineno)
            if function.lineno <= number <= function.end_lineno + 1:
                around = [n for n in inner if n.lineno <= number <= n.end_lineno]
                later = [n for n in function.body if n.lineno > number] or function.body[-1:]
                statement = max(around, key=lambda n: n.lineno, default=later[0])
                before[statement.lineno].add(" " * statement.col_offset + crash)
        if before:
            span = range(function.lineno, function.end_lineno + 1)
            old = "\n".join(lines[at - 1] for at in span)
            new = "\n".join(line for at in span for line in (*sorted(before[at]), lines[at - 1]))
            yield {"target": target, "edits": [{"match": old, "replacement": textwrap.dedent(new)}]}


def issues_for(lane):
    """Emulated Hopper takes all that it can show. Any other lane takes only what that leaves."""
    usual = (Architecture.HOPPER, "emulated")
    here = [i for i in load_known_issues() if i.can_show_on(lane.architecture, lane.kernels)]
    if (lane.architecture, lane.kernels) == usual:
        return here
    return [issue for issue in here if not issue.can_show_on(*usual)]


@pytest.fixture(scope="module")
def results(specdiff, tmp_path_factory):
    """By issue: its case's result, and what the signatures alone make of that failure."""
    folder, root = tmp_path_factory.mktemp("crashes"), specdiff.engine.sglang.root
    size, wanted = folder / "size", issues_for(specdiff.engine.lane)
    if specdiff.engine.sources or specdiff.engine.sglang.commit or not wanted:
        not_applicable("it plants its crashes in a plain release")
    backends = sorted({issue.backends[0] for issue in wanted})
    with specdiff.engine_with(backends, no_known=False) as plain:
        fixed = [issue for issue in plain.known_issues if issue.id not in plain.unfixed]
    live = [i for i in fixed if i in wanted and not plain.refuse(Job(i.backends[0], i.case))]
    crashes, condition = defaultdict(list), folder / "condition.py"
    condition.write_text(CONDITION)
    for issue in live:
        due = f"__import__('runpy').run_path({str(condition)!r})['is_due']"
        crash = f"assert not {due}({issue.case.id!r}, {str(size)!r}, {{curable}}), 'planted'"
        for path, number in lines_of(issue, fixed, root):
            crashes[path].append((number, crash))
    files = []  # Together they would be over the limit for one file.
    for path, own in crashes.items():
        module = ".".join(Path(path).relative_to(root.resolve()).with_suffix("").parts)
        if patches := list(patches_for(path, module, own)):
            files.append(folder / f"{module}.yaml")
            files[-1].write_text(json.dumps({"patches": patches}))
    with specdiff.engine_with(backends, patches=tuple(map(str, files)), no_known=False) as engine:
        size.write_text(str(sum(map(len, engine.sources.values()))))
        jobs = {issue.id: Job(issue.backends[0], issue.case) for issue in live}
        order = sorted(set(jobs.values()), key=lambda job: (job.case.is_history, job.case.id))
        ran = {Job(result.backend, result.case): result for result in engine.run(order)}
        by_signature = {
            job: engine.judge(job, Outcome("fail", r.oracle, r.cause, r.message))
            for job, r in ran.items()
        }
    return {name: (ran[job], by_signature[job]) for name, job in jobs.items()}


@pytest.mark.parametrize("issue", load_known_issues(), ids=lambda issue: issue.id)
def test_the_crash_is_a_failure(results, issue):
    if issue.id not in results:
        not_applicable("it is not live here, or its fix cannot be tried")
    result, without_a_base = results[issue.id]
    assert "planted" in result.message, f"its case did not reach the crash: {result.message}"
    assert (result.verdict, without_a_base.verdict) == ("fail", "fail")


if __name__ == "__main__":
    sys.exit(run_file(__file__))
