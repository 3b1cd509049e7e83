"""Writes a single pass as a test that needs only SGLang and torch, and tries it."""

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case, Request
from specdiff.cases.errors import UsageError
from specdiff.ci.gpu_classes import Architecture, class_with
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.export.templates import render
from specdiff.harness.studies.export.titles import as_docstring, class_name_of
from specdiff.harness.studies.subjects import Subject, trees_of
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.harness.workers.trees import Tree
from specdiff.reference.modes import Layout, Mode

MOST_NEW_TOKENS = 512  # Its reference is dense.
_MODES = (
    *(Mode.EXTEND, Mode.MIXED, Mode.DECODE),
    *(Mode.DRAFT_DECODE, Mode.TARGET_VERIFY, Mode.DRAFT_EXTEND_V2),
)
# Some times the error of a right kernel, on values of about 1.
_TOLERANCES = {"float16": 0.01, "bfloat16": 0.05, "fp8_e4m3": 0.25, "fp8_e5m2": 0.5}
_RUNNER = "model_executor/model_runner.py"


def fits_a_pass_test(engine: Engine, subject: Subject) -> bool:
    """The template has plain attention layers, and is written for the newest release's runner."""
    case, backend = subject.case, find_backend(subject.backend)
    return (
        case.mode in _MODES
        and backend.driver == SGLANG_DRIVER
        and not (backend.phases or case.recurrent or case.index_topk)
        and not (engine.target.fixed or (subject.issue and subject.issue.refusal))
        and sum(map(case.new_tokens, case.requests)) <= MOST_NEW_TOKENS
        and bool(engine.sglang and "def init_runner_ids(" in engine.sglang.text(_RUNNER))
    )


def write_pass_test(subject: Subject, architecture: Architecture, title: str) -> str:
    case, backend = subject.case, find_backend(subject.backend)
    flags = ALGORITHMS[case.algorithm].server_flags(case)
    return render(
        "pass_test.py.jinja",
        case=case,
        backend=backend.name,
        title=as_docstring(title),
        name=class_name_of(subject),
        requests=[f"({r.prefix}, {_parents(case, r)})" for r in case.requests],
        algorithm=flags["speculative_algorithm"] if case.topk else "NONE",
        runner_config=class_with(architecture, 1).runner_config,
        sink_dtype=backend.sink_dtype,
        splits_rope=backend.splits_rope,
        tolerance=_TOLERANCES[case.kv_dtype if case.fp8 else case.dtype],
    )


def _parents(case: Case, request: Request) -> str:
    """As `tokens_of` gives them, which needs torch."""
    new, stride = case.new_tokens(request), case.topk if case.layout == Layout.BRANCHES else 1
    if request.tree:
        return str([-1, *request.tree])
    if stride == 1 and new > 8:
        return f"range(-1, {new - 1})"
    return str([max(token - stride, -1) for token in range(new)])


def try_pass_test(engine: Engine, subject: Subject, text: str) -> str:
    """Says what the test did here. Refuses one that does not tell the bug from its fix."""
    issue, lane = subject.issue, engine.lane
    own, fixed = trees_of(engine, subject)
    # With no fix to try, only a wrong answer or the stored error shows that the test is sound.
    fixed = (
        fixed if not issue or issue.fix_works_on in ("", lane.kernels, lane.architecture) else None
    )
    before = _run(engine, subject, text, own)
    if not before.failed:
        raise UsageError(f"the test would {before.verdict} on {engine.subject}")
    last_line = before.message.strip().splitlines()[0]
    tried = f"on {lane.kernels} kernels, the test fails ({last_line})"
    if not fixed:
        if not before.cause.startswith("AssertionError") and before.cause not in subject.message:
            raise UsageError(f"{tried}, but not as the case did")
        return f"{tried}; there is no fix to try it with"
    if (after := _run(engine, subject, text, fixed)).verdict != "pass":
        raise UsageError(f"the test would fail with the fix too: {after.message}")
    return f"{tried}, and passes with the fix"


def _run(engine: Engine, subject: Subject, text: str, tree: Tree) -> Outcome:
    job = Job(subject.backend, subject.case, "script", text=text)
    return engine.pool_on(tree).run_one(job)
