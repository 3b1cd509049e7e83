"""A failure is known only with proof, and the ledger follows the tree."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import msgspec
import pytest

from specdiff.cases import Case, Mode, Request, UsageError
from specdiff.cases.known import FIXES_DIR, load_known_issues
from specdiff.harness.environment import own_code
from specdiff.harness.environment.sglang_source import SGLangSource
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.waivers.hints import FixHints
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.trees import Pools
from specdiff.reports.options import Target

pytestmark = pytest.mark.xdist_group("waivers")

BACKEND = "sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend"
SINKS = next(issue for issue in load_known_issues() if issue.id == "tree-sink-counted-twice")
DECODE = Case(Mode.DECODE, (Request(3),), page_size=2)
RAISED = ("exception", "crash", "refusal")
LEDGER = """\
format: 1
issues:
  - id: mine
    title: Mine.
    backends: [fa3]
    modes: [decode]
    where: page_size>1
    signatures: [{oracle: exception, message: planted}]
    case: {mode: decode, requests: [{prefix: 3}], page_size: 2}
"""


def patch_file(path, method, line):
    patch = {"target": f"{BACKEND}.{method}", "preamble": line, "edits": []}
    path.write_text(json.dumps({"patches": [patch]}))
    return str(path)


@pytest.fixture(scope="module")
def engine():
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        yield engine


@pytest.mark.slow
def test_a_known_case_is_confirmed(engine):
    result = engine.check("fa3", SINKS.case)
    assert (result.verdict, result.known_issue, result.confirmed) == ("known", SINKS.id, True)
    assert engine.variant(fixed=True).check("fa3", SINKS.case).verdict == "pass"


def test_liveness_is_cached_by_the_trees_content(engine, tmp_path, monkeypatch):
    live = engine.known_issues
    assert SINKS in live
    monkeypatch.setattr(Pools, "on", lambda *_: pytest.fail("a case was run"))
    assert Engine(Target(device="cpu"), ["fa3"]).known_issues == live
    edited = patch_file(tmp_path / "edit.yaml", "forward_decode", f"_ = {str(tmp_path)!r}")
    with pytest.raises(pytest.fail.Exception, match="a case was run"):
        _ = Engine(Target(device="cpu", patches=(edited,)), ["fa3"]).known_issues


def test_fixing_an_issue_is_good_news(engine):
    fixing = engine.variant(patches=(str(FIXES_DIR / f"{SINKS.id}.yaml"),))
    assert fixing.check("fa3", SINKS.case).verdict == "pass"
    assert fixing.fixed_by_change(SINKS.modes) == [SINKS]
    assert SINKS not in fixing.liveness.live


def test_a_change_elsewhere_is_tried_against_few_issues():
    in_workers = FixHints(["python/sglang/srt/speculative/ngram_worker.py"])
    assert not in_workers.suggest_a_fix_of(SINKS)
    in_workers.add_pass(Job("fa3", DECODE), [SINKS])
    assert not in_workers.suggest_a_fix_of(SINKS)
    in_workers.add_pass(Job("fa3", SINKS.case), [SINKS])
    assert in_workers.suggest_a_fix_of(SINKS)
    for root in ("/home/sglang/python/", "python/", ""):
        file = f"{root}sglang/srt/layers/attention/flashattention_backend.py"
        assert FixHints([file]).suggest_a_fix_of(SINKS)


def test_a_bug_that_the_base_lacks_is_a_failure_whatever_the_ledger_says(engine, tmp_path):
    (ledger := tmp_path / "known.yaml").write_text(LEDGER)
    bug = patch_file(tmp_path / "bug.yaml", "forward_decode", "assert False, 'planted'")
    result = engine.variant(patches=(bug,), ledgers=(str(ledger),)).check("fa3", DECODE)
    assert (result.verdict, result.known_issue) == ("fail", None)


def test_an_entry_whose_own_case_passes_waives_nothing(engine, tmp_path):
    """Its signature and its fix are those of a live bug, which no other entry lists."""
    entry = msgspec.to_builtins(SINKS) | {"id": "dead", "where": "", "fix_needs": []}
    entry |= {"fix": str(FIXES_DIR / f"{SINKS.id}.yaml")}
    entry["case"] = msgspec.to_builtins(SINKS.case.replace(sinks=False))
    document = {"format": 1, "retired": [SINKS.id], "issues": [entry]}
    (ledger := tmp_path / "known.yaml").write_text(json.dumps(document))
    assert engine.variant(ledgers=(str(ledger),)).check("fa3", SINKS.case).verdict == "fail"


def test_an_edited_release_is_not_taken_at_the_ledgers_word(engine, tmp_path):
    root = engine.sglang.root
    shutil.copytree(root, tmp_path / "copy", copy_function=os.symlink)
    assert SGLangSource(tmp_path / "copy", "1.0.1").unchanged
    (edited := tmp_path / "copy/sglang/srt/server_args.py").unlink()
    edited.write_text("# edited")
    assert not SGLangSource(tmp_path / "copy", "1.0.1").unchanged


def test_a_fix_that_hides_a_new_bug_does_not_waive_it(engine, tmp_path):
    """The case lies in a live issue's region, passes on the base, and passes with the fixes."""
    fix = patch_file(tmp_path / "fix.yaml", "forward_extend", "self.mended = True")
    line = "assert hasattr(self, 'mended') or forward_batch.batch_size != 3"
    bug = patch_file(tmp_path / "bug.yaml", "forward_extend", line)
    entry = {"id": "wide", "title": "Wide.", "backends": ["fa3"], "modes": ["target_verify"]}
    entry |= {"where": "topk>1", "signatures": [{"oracle": "visibility", "message": "."}]}
    entry |= {"fix": fix, "case": msgspec.to_builtins(SINKS.case)}
    (ledger := tmp_path / "known.yaml").write_text(json.dumps({"format": 1, "issues": [entry]}))
    changed = engine.variant(patches=(bug,), ledgers=(str(ledger),))
    case = SINKS.case.replace(sinks=False, requests=SINKS.case.requests * 3)
    assert changed.check("fa3", case).verdict == "fail"
    assert changed.with_fixes().check("fa3", case).verdict == "pass"


@pytest.mark.slow
def test_a_second_fault_is_shrunk_on_the_fixed_tree(cli):
    line = "q = q * 8 if forward_batch.forward_mode.is_target_verify() else q"
    bug = patch_file(cli.folder / "bug.yaml", "forward_extend", line)
    where = "topk>1,sinks=1,seq_len>20,seq_len<60"
    options = ["--backend", "fa3", "--mode", "target_verify", "--where", where, "--cases", 3]
    done = cli("run", *options, "--patch", bug, "-n", 1, "--out", "out")
    assert done.returncode == 1
    assert {(r["verdict"], r["fixed"]) for r in cli.results()} == {("fail", True)}
    command = next(line for line in done.stdout.splitlines() if line.startswith("replay: "))
    stored = json.loads((cli.folder / shlex.split(command)[3]).read_text())
    assert not stored["case"].get("sinks"), "the known bug has no part in the small case"
    assert "--fixed" not in command


def edit_file(path, method, match, **edit):
    patch = {"target": f"{BACKEND}.{method}", "edits": [{"match": match, **edit}]}
    path.write_text(json.dumps({"patches": [patch]}))
    return str(path)


@pytest.mark.parametrize(
    ("given", "why"),
    [("sinks.missing()", "AttributeError"), ("sinks + 0.25", "in another way on the base")],
)
@pytest.mark.slow
def test_another_failure_in_the_lines_that_a_fix_goes_around(engine, tmp_path, given, why):
    line = f'kwargs["sinks"] = {given} if use_cascade_attn else sinks'
    match = 'kwargs["sinks"] = sinks'
    bug = edit_file(tmp_path / "bug.yaml", "forward_extend", match, replacement=line)
    changed = engine.variant(patches=(bug,))
    result = changed.check("fa3", SINKS.case)
    assert (result.verdict, result.known_issue) == ("fail", None)
    assert why in result.message
    assert changed.with_fixes().check("fa3", SINKS.case).verdict == "pass"


def test_a_failure_that_the_fixes_cure_needs_an_issue_with_its_cause(engine, tmp_path):
    entry = msgspec.to_builtins(SINKS) | {"fix": str(FIXES_DIR / f"{SINKS.id}.yaml")}
    entry["signatures"] = [{"oracle": "visibility", "cause": "wrong weight", "where": "topk=2"}]
    document = {"format": 1, "retired": [SINKS.id], "issues": [entry]}
    (ledger := tmp_path / "known.yaml").write_text(json.dumps(document))
    narrow = engine.variant(ledgers=(str(ledger),))
    assert narrow.check("fa3", SINKS.case).confirmed
    result = narrow.check("fa3", SINKS.case.replace(topk=3))
    assert result.verdict == "fail"
    assert "the proposed fixes cure it" in result.message


def test_a_fix_that_uncovers_another_known_issue_is_innocent(engine):
    case = Case(Mode.DRAFT_DECODE, (Request(5),), topk=2, steps=3, draft_tokens=4, sinks=True)
    case = case.replace(kv_dtype="fp8_e4m3")
    assert engine.check("fa3", case).known_issue == SINKS.id
    fixing = engine.variant(patches=(str(FIXES_DIR / f"{SINKS.id}.yaml"),))
    result = fixing.check("fa3", case)
    assert (result.known_issue, result.confirmed) == ("fp8-output-dtype", True)


def test_a_tree_that_the_compiled_kernel_refuses_is_known_on_both_lanes(engine):
    case = Case(Mode.LOOP, (Request(1, limit=2),), topk=2, steps=3, draft_tokens=4)
    case = case.replace(algorithm="multi_layer", context_len=16, pool=128)
    result = engine.check("fa3", case)
    assert (result.oracle, result.known_issue) == ("exception", "multi-layer-takes-trees")
    assert result.confirmed
    issue = next(issue for issue in load_known_issues() if issue.id == result.known_issue)
    on_an_h100 = (
        "exception",
        "RuntimeError: Failed at sglang/kernels/jit/csrc/speculative/tree.cuh:53:",
        "RuntimeError in tree.py:build_tree_kernel_efficient",
    )
    assert issue.explains("fa3", case, *on_an_h100)
    assert not issue.explains("fa3", issue.case, *on_an_h100)  # Two steps fit the kernel.


CHAIN = Case(Mode.LOOP, (Request(1, limit=2),), topk=1, steps=2, draft_tokens=3)
SECOND_WAYS = {
    "fp8-output-dtype": CHAIN.replace(  # Its draft's decode is padded, not its prefill.
        kv_dtype="fp8_e4m3", context_len=11, pool=55, attn_tp=2, dp_attention=True
    ),
    "pd-copies-miss-aux-stream": CHAIN.replace(  # In the backup of a retracted request.
        requests=(Request(2, limit=24), Request(3, limit=24)),
        context_len=36,
        page_size=16,
        pool=160,
        retractions=(4,),
        algorithm="dflash",
        execution="graph",
        overlap=True,
        switches=("aux_stream",),
        disaggregated=True,
    ),
}


@pytest.mark.parametrize("issue", SECOND_WAYS)
def test_a_fix_also_cures_its_bug_where_its_own_case_does_not_reach(engine, issue):
    result = engine.check("fa3", SECOND_WAYS[issue])
    assert (result.known_issue, result.confirmed) == (issue, True), result.message


def test_built_in_signatures_go_by_cause_or_by_an_exceptions_own_words():
    signatures = [(issue.id, s) for issue in load_known_issues() for s in issue.signatures]
    by_words = [name for name, s in signatures if not s.cause and s.oracle not in RAISED]
    assert by_words == []


@pytest.fixture
def without_its_fix(tmp_path):
    """Options under which the issue is live, and has no fix."""
    entry = msgspec.to_builtins(SINKS) | {"id": "unmended"}
    ledger = {"format": 1, "retired": [SINKS.id], "issues": [entry]}
    (tmp_path / "known.yaml").write_text(json.dumps(ledger))
    where = "topk>1,sinks=1,seq_len<60,local=0,mla=0,kv_dtype=auto"
    return [f"--known={tmp_path / 'known.yaml'}", f"--where={where}", "--backend=fa3", "--cases=2"]


@pytest.mark.slow
def test_a_waiver_without_proof_is_not_tested(cli, without_its_fix):
    done = cli("run", *without_its_fix, "--mode", "target_verify", "-n", 1, "--out", "out")
    assert done.returncode == 5
    assert {(r["verdict"], r["confirmed"]) for r in cli.results()} == {("known", False)}
    assert "2 unconfirmed, and so not tested: it has no proposed fix" in done.stdout
    assert "not tested: fa3 target_verify: 2 known, none confirmed" in done.stdout


@pytest.mark.slow
def test_pytest_exits_5_for_it_though_other_tests_pass(cli, without_its_fix):
    (cli.folder / "test_theirs.py").write_text(
        "def test_search(specdiff): specdiff.search('fa3', 'target_verify')\n"
        "def test_other(): assert True\n"
    )
    command = [sys.executable, "-m", "pytest", "-n1", "--device=cpu", "--out=out", *without_its_fix]
    done = subprocess.run(command, cwd=cli.folder, capture_output=True, text=True)
    assert done.returncode == 5
    assert "not tested: fa3 target_verify: 2 known, none confirmed" in done.stdout
    assert "on SGLang 1.0.1: 2 known (0 confirmed)" in done.stdout
    assert "specdiff not tested" in cli("report", "out").stdout


def test_retiring_an_unknown_id_is_refused(tmp_path):
    (ledger := tmp_path / "known.yaml").write_text("format: 1\nretired: [tree-sink-counted]")
    with pytest.raises(UsageError, match=f"did you mean {SINKS.id}"):
        load_known_issues([ledger])


def test_cached_probes_depend_on_all_of_specdiffs_own_code(monkeypatch):
    monkeypatch.setattr(own_code, "content_of", lambda folder: folder / "__init__.py")
    _, *packages = own_code.own_content.__wrapped__()
    assert {file.parent.name for file in packages if file.exists()} == {
        "harness",
        "reference",
        "cases",
    }
