"""`suite --changed`: which lines there are to run, and what a checkout's change comes to."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from specdiff.cases import Case, Mode, Request, UsageError
from specdiff.cases.corpus import Corpus
from specdiff.cases.known import FIXES_DIR, load_known_issues
from specdiff.cases.patches import load_patches
from specdiff.ci.changes import changed_paths
from specdiff.ci.registry import BUILT_IN
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.search.engine import Engine, Trial
from specdiff.harness.studies.changes.lines import lines_to_run
from specdiff.harness.studies.changes.reach import LineReach
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.reports.options import Target

MODULE = '''\
import math

BLOCK = 64


def blocks(length):
    """How many it takes."""
    # Rounded up.
    count = math.ceil(length / BLOCK)
    if count > 3:
        count += 1
        count *= 2
    return count
'''


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def commit_all(folder):
    for words in (["init"], ["add", "-A"], ["commit", "-m", "base"]):
        git(folder, *words)


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


@pytest.fixture
def module(tmp_path):
    (file := tmp_path / "python/sglang/srt/a draft.py").parent.mkdir(parents=True)
    file.write_text(MODULE)
    commit_all(tmp_path)
    return file


def shown_by(folder):
    lines = lines_to_run(folder, "HEAD", changed_paths(folder, "HEAD"))
    return {line.number: set(line.shown_by) for line in lines}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("Rounded up", "Rounded upwards", {}),
        ("How many it takes", "How many,\n    at most", {}),
        ("count += 1", "count  +=  1  # One more.", {}),
        ("    # Rounded up.\n", "", {}),
        ("count += 1", "count += 2", {11: {11}}),
        ("        count *= 2", "    count *= 2", {12: {12}}),
        ("        count += 1\n", "", {11: {11}}),
        ("count *= 2", "# count *= 2", {11: {11}}),
        ("BLOCK = 64", "BLOCK = 32", {3: {9}}),
        ("(length):", "(length=0):", {6: {7, 9, 10, 11, 12, 13}}),
        ("BLOCK = 64", "BLOCK = 64\nSPARE = 1", {4: {8, 10, 11, 12, 13, 14}}),
        ("BLOCK = 64", "BLOCK = 64\n__all__ = []\ndef new():\n    return 1", {5: {6}, 6: {6}}),
    ],
)
def test_lines_to_run(module, old, new, expected):
    edit(module, old, new)
    assert shown_by(module.parent) == expected


@pytest.mark.parametrize("deleted", [True, False], ids=["deleted", "emptied"])
def test_a_file_that_is_gone_is_a_line_that_nothing_ran(module, deleted):
    module.unlink() if deleted else module.write_text("")
    assert shown_by(module.parents[3]) == {1: set()}


def test_a_constant_that_only_other_files_name_is_never_taken_as_run(module):
    module.with_name("user.py").write_text("LIMIT")
    commit_all(module.parents[3])
    edit(module, "BLOCK = 64", "BLOCK = 64\nLIMIT = 1")
    edit(module, "count += 1", "count += 2")
    assert shown_by(module.parent) == {4: set(), 12: {12}}


def test_a_matrix_has_a_job_for_the_search(cli, module):
    edit(module, "count += 1", "count += 2")
    done = cli("suite", "--changed", "HEAD", "--matrix", "--gpu-class", "1-gpu-h100")
    assert [job["gpu_class"] for job in json.loads(done.stdout)["include"]] == ["1-gpu-h100"]


def test_other_line_endings_change_nothing(module):
    module.write_bytes(b"\xef\xbb\xbf" + MODULE.replace("\n", "\r\n").encode())
    assert shown_by(module.parent) == {}


def test_a_compiled_kernel_has_lines_that_nothing_can_show_to_have_run(module):
    module.with_name("attention.cu").write_text("int x;")
    module.with_name("notes.md").write_text("x")
    assert shown_by(module.parent) == {1: set()}


def test_a_change_to_the_radix_tree_in_rust_has_a_line_that_nothing_ran(module):
    (file := module.parents[3] / "rust/sglang-radix-tree/src/lib.rs").parent.mkdir(parents=True)
    file.write_text("fn evict() {}")
    assert shown_by(module.parent) == {1: set()}


def test_a_file_that_does_not_parse_is_named(module):
    edit(module, "count += 1", "count +=")
    with pytest.raises(UsageError, match=r"a draft\.py is not Python"):
        shown_by(module.parent)


def changed_function(top, path, before, after, user=""):
    (file := top / "python/sglang" / path).parent.mkdir(parents=True)
    file.write_text(before)
    (top / "python/sglang/user.py").write_text(user)
    commit_all(top)
    file.write_text(after)
    return lines_to_run(top, "HEAD", changed_paths(top, "HEAD"))


@pytest.mark.parametrize(
    ("path", "name", "line", "user", "required"),
    [
        ("srt/speculative/a.py", "f", "x", "", [True]),
        ("srt/mem_cache/a.py", "f", "x", "", [True]),
        ("srt/managers/scheduler_mixin.py", "f", "x", "", [True]),
        ("srt/models/llama_eagle3.py", "f", "x", "", [True]),
        ("srt/models/llama.py", "get_draft_head", "x", "", [True]),
        ("srt/entrypoints/a.py", "f", "x.spec_verify_ct", "", [True]),
        ("srt/utils/common.py", "round_up", "x", "round_up(3)", [False]),
        ("srt/utils/common.py", "round_up", "x", "", []),
        ("srt/models/llama.py", "f", "x", "f()", []),
        ("srt/entrypoints/a.py", "f", "find_spec(lru_cache, 'a draft')", "f()", []),
        ("srt/managers/prefill_delayer.py", "f", "x", "", [True]),
        ("srt/models/llama.py", "forward", "x in x.layers_to_capture", "", [True]),
        ("multimodal_gen/attention.py", "f", "x", "f()", []),
    ],
)
def test_what_a_change_concerns(tmp_path, path, name, line, user, required):
    texts = (f"def {name}(x):\n    return {value}\n" for value in ("0", line))
    assert [line.required for line in changed_function(tmp_path, path, *texts, user)] == required


@pytest.mark.parametrize(("used", "required"), [("draft_tokens", [True]), ("cache_salt", [])])
def test_a_function_concerns_what_its_other_lines_name(tmp_path, used, required):
    texts = (f"def f(x):\n    y = x.{used}\n    return y + {n}\n" for n in (1, 2))
    lines = changed_function(tmp_path, "srt/entrypoints/a.py", *texts)
    assert [line.required for line in lines] == required


@pytest.mark.parametrize(("text", "count"), [("int page_table;", 1), ("// no draft", 0)])
def test_a_compiled_file_concerns_what_its_code_names(tmp_path, text, count):
    texts = (f"{text}\nint n = {n};\n" for n in (1, 2))
    assert len(changed_function(tmp_path, "kernels/copy.cu", *texts)) == count


TWO_METHODS = "class A:\n    def {}(self):\n        return 1\n    def b(self):\n        return 2\n"
ONE_METHOD = "class A:\n    def b(self):\n        return 2\n"


@pytest.mark.parametrize(
    ("name", "after", "user", "owners"),
    [
        ("plan", ONE_METHOD, "", set()),
        ("plan", ONE_METHOD, "A().plan()", {"A.plan"}),
        ("__len__", ONE_METHOD, "", {"A.__len__"}),
        ("plan", TWO_METHODS.format("renamed"), "", {"A.renamed"}),
        ("plan", f"{ONE_METHOD}class B:\n    def plan(s): ...\n", "B().plan()", {"", "B.plan"}),
    ],
    ids=["unused", "an override", "called unnamed", "renamed", "moved"],
)
def test_a_deleted_function_is_not_charged_to_its_neighbour(tmp_path, name, after, user, owners):
    before = TWO_METHODS.format(name)
    lines = changed_function(tmp_path, "srt/speculative/a.py", before, after, user)
    assert {line.owner for line in lines} == owners


@pytest.mark.parametrize("text", ["", MODULE.replace("64", "32")], ids=["deleted", "a constant"])
def test_a_function_that_ran_makes_up_for_no_other_file(module, text):
    (other := module.with_name("spec_other.py")).write_text(MODULE)
    commit_all(top := module.parents[3])
    other.write_text(text)
    edit(module, "count += 1", "count += 2")
    reach = LineReach(lines_to_run(top, "HEAD", changed_paths(top, "HEAD")))
    reach.hits[next(line for line in reach.lines if line.owner == "blocks")] = []
    (gap,) = reach.summary().untested
    assert "spec_other.py" in gap


def test_a_patch_is_tested_though_the_checkout_is_unchanged(cli, module):
    done = cli("suite", "--changed", "HEAD", "--matrix", "--revert-pr", 27338)
    assert json.loads(done.stdout)["include"]


def test_a_helper_counts_through_the_function_that_calls_it(tmp_path):
    texts = (f"def _step():\n    return {n}\ndef outer():\n    _step()\n" for n in (1, 2))
    assert changed_function(tmp_path, "srt/utils/common.py", *texts, user="outer()")


def test_each_changed_function_must_run_and_an_inner_one_by_itself(tmp_path):
    text = "class A:\n    def f(self):\n        a = {0}\n        def g():\n            a = {0}\n"
    lines = changed_function(tmp_path, "srt/speculative/a.py", text.format(1), text.format(2))
    reach = LineReach(lines)
    reach.hits[lines[0]] = []
    (gap,) = reach.summary().untested
    assert gap == "no changed line of A.f.g in python/sglang/srt/speculative/a.py ran"
    reach.hits[lines[1]] = []
    assert reach.summary().tested


def test_a_backend_that_only_imports_a_changed_file_is_not_affected(module):
    edit(module, "count += 1", "count += 2")
    reach = LineReach(lines_to_run(module.parent, "HEAD", changed_paths(module.parent, "HEAD")))
    case = Case(Mode.DECODE, (Request(1),))
    for backend, line in (("fa3", 6), ("fa4", 9)):
        result = SimpleNamespace(verdict="pass", backend=backend, case=case)
        reach.add(Trial(result, Outcome("pass", arcs={str(module): [(-1, line)]}), {}))
    assert reach.entering == [Job("fa4", case)]
    apart = [name for name in ("fa3", "fa4", "triton") if reach.belongs_to_others(Job(name, case))]
    assert apart == ["fa3"]


def test_an_unrelated_change_passes_at_once(cli):
    texts = (f"def serve():\n    return {port}\n" for port in (1, 2))
    changed_function(cli.folder, "srt/entrypoints/http_server.py", *texts)
    done = cli("suite", "--changed", "HEAD", "--out", "out")
    assert done.returncode == 0
    assert "concerns speculation, attention, caches or scheduling" in done.stdout
    assert not (cli.folder / "out").exists()


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    """A checkout of the default release that states no version."""
    top = tmp_path_factory.mktemp("checkout")
    left_out = shutil.ignore_patterns("__pycache__", "_version.py", "*.so", "multimodal_gen")
    shutil.copytree(
        find_sglang(DEFAULT_RELEASE).root / "sglang", top / "python/sglang", ignore=left_out
    )
    commit_all(top)
    return top


@pytest.fixture
def checkout(pristine):
    yield pristine
    git(pristine, "checkout", ".")
    git(pristine, "clean", "-fd")


def suite_changed(cli, checkout, *options):
    """Only the search: no registered file of this group runs on a CPU."""
    narrowed = ["--backend", "fa3", "--group", "spec/engine", "--seconds", 8, "-n", 1]
    return cli("suite", "--sglang", checkout, "--changed", "HEAD", *narrowed, *options)


BACKEND = "python/sglang/srt/layers/attention/flashattention_backend.py"
UNUSED = (
    "class FlashAttentionBackend(",
    "def unused():\n    return 1\nclass FlashAttentionBackend(",
)


@pytest.mark.xdist_group("checkout")
@pytest.mark.slow
class TestInACheckout:
    def test_with_no_version_it_has_the_issues_of_its_release(self, checkout):
        (checkout / "specdiff-known.yaml").write_text("format: 1\nretired: [fp8-output-dtype]")
        with Engine(Target(sglang=str(checkout), device="cpu"), ["fa3"]) as engine:
            assert engine.sglang.version == "unknown"
            live = [issue.id for issue in engine.known_issues]
        stated = [
            issue.id
            for issue in load_known_issues()
            if issue.is_live(DEFAULT_RELEASE, "hopper", "emulated") and "fa3" in issue.backends
            if not issue.case.has_real_models  # Those are tried only once such a case is in play.
        ]
        stated.remove("fp8-output-dtype")
        assert live == stated

    def test_a_bug_that_comes_back_fails_and_so_does_its_rerun(self, cli, checkout):
        fix = load_patches(FIXES_DIR / "tree-sink-counted-twice.yaml")
        for path, text in patched_sources(fix, checkout / "python").items():
            Path(path).write_text(text)
        git(checkout, "commit", "-am", "Fix it")
        git(checkout, "revert", "--no-commit", "HEAD")
        try:
            done = suite_changed(cli, checkout, "--out", "out")
            options = ["--run", "out", "--sglang", checkout, "-n", 1]
            again = cli("rerun", "/rerun-failed-ci", *options)
        finally:
            git(checkout, "reset", "--hard", "HEAD^")
        assert (done.returncode, again.returncode) == (1, 1)
        assert "sinks=True" in done.stdout

    def test_a_mended_bug_that_comes_back_is_not_waived_without_a_base(self, checkout):
        issue = next(i for i in load_known_issues() if i.id == "tree-verify-v-head-size")
        view = "value_cache.view(-1, layer.tp_v_head_num, layer.{}head_dim),\n"
        edit(checkout / BACKEND, view.format("v_") + " " * 28 + "1,", view.format("") + "1,")
        git(checkout, "commit", "-am", "Bring it back")
        try:
            with Engine(Target(sglang=str(checkout), device="cpu"), ["fa3"]) as engine:
                result = engine.check("fa3", issue.case)
        finally:
            git(checkout, "reset", "--hard", "HEAD^")
        assert (result.verdict, result.known_issue) == ("fail", None)

    def test_an_edited_checkout_is_compared_with_its_commit(self, checkout):
        issue = next(i for i in load_known_issues() if i.id == "tree-sink-counted-twice")
        given = 'kwargs["sinks"] = sinks'
        text = (checkout / BACKEND).read_text()
        (checkout / BACKEND).write_text(text.replace(given, f"{given} + 0.5"))
        with Engine(Target(sglang=str(checkout), device="cpu"), ["fa3"]) as engine:
            assert engine.base().root != engine.sglang.root
            assert engine.check("fa3", issue.case).verdict == "fail"

    def test_a_known_bug_behind_an_unlisted_one_that_the_change_mends_is_known(self, checkout):
        issue = next(i for i in load_known_issues() if i.id == "tree-sink-counted-twice")
        head, name, rest = (checkout / BACKEND).read_text().partition("    def forward_extend(")
        given = "if layer.pack_gqa is not None:"
        (checkout / BACKEND).write_text(head + name + rest.replace(given, "if {}[0]:", 1))
        git(checkout, "commit", "-am", "Break it")
        try:
            git(checkout, "revert", "--no-commit", "HEAD")
            with Engine(Target(sglang=str(checkout), device="cpu"), ["fa3"]) as engine:
                before = engine.pool_on(engine.base()).run_one(Job("fa3", issue.case))
                result = engine.check("fa3", issue.case)
        finally:
            git(checkout, "reset", "--hard", "HEAD^")
        assert before.oracle == "exception"
        assert (result.verdict, result.confirmed) == ("known", True)

    def test_a_change_that_was_traced_runs_no_registered_search(self, cli, checkout):
        edit(checkout / BACKEND, 'kwargs["sinks"] = sinks', 'kwargs["sinks"] = _ = sinks')
        options = ["--changed", "HEAD", "--backend", "fa3", "--seconds", 4]
        done = cli("suite", "--sglang", checkout, *options)
        assert (done.returncode, "cpu: 0 files" in done.stdout) == (0, True), done.stdout
        assert "add --group" in done.stderr

    def test_a_failure_of_the_base_is_shown_and_not_held_against_the_change(self, cli, checkout):
        start = "if layer.window_anchor_at_start:"
        head, name, rest = (checkout / BACKEND).read_text().partition("    def forward_decode(")
        planted = f"assert self.page_size == 1, 'planted'\n        {start}"
        (checkout / BACKEND).write_text(head + name + rest.replace(start, planted, 1))
        git(checkout, "commit", "-am", "Break it")
        try:
            edit(checkout / BACKEND, planted, f"_ = self\n        {planted}")
            done = suite_changed(cli, checkout, "--out", "out")
        finally:
            git(checkout, "reset", "--hard", "HEAD^")
        assert done.returncode == 0, done.stdout
        assert "planted" in done.stdout
        assert "found on the base too" in done.stdout
        assert "specdiff passed" in cli("report", "out").stdout

    def test_a_change_starts_from_the_cases_that_ran_its_functions(self, cli, checkout):
        head, name, rest = (checkout / BACKEND).read_text().partition("    def forward_decode(")
        start = "if layer.window_anchor_at_start:"
        rare = f"assert self.max_context_len != 4321, 'planted'\n        {start}"
        (checkout / BACKEND).write_text(head + name + rest.replace(start, rare, 1))
        (folder := cli.folder / "corpus").mkdir()
        function = f"{BACKEND.removeprefix('python/sglang/')}:FlashAttentionBackend.forward_decode"
        Corpus(folder).keep("fa3", Case(Mode.DECODE, (Request(3),), context_len=4321), [function])
        done = suite_changed(cli, checkout, "--corpus", "corpus")
        assert (done.returncode, "planted" in done.stdout) == (1, True), done.stdout

    def test_a_bare_kernel_is_not_held_against_a_change(self, checkout):
        tests = [str(BUILT_IN / "attention"), "-k", "bare_kernel and decode", "-rs"]
        options = [f"--sglang={checkout}", "--base=HEAD", "--only-new", "--backend=fa3"]
        command = [sys.executable, "-m", "pytest", *tests, *options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "failed" not in done.stdout
        assert "3 skipped" in done.stdout

    def test_its_rust_is_not_built_in_a_case(self, checkout, tmp_path, monkeypatch):
        for crate in ("rust", "rust/sglang-radix-tree"):
            (checkout / crate).mkdir()
            (checkout / crate / "Cargo.toml").write_text("[workspace]")
        for tool in ("cargo", "rustc"):
            (tmp_path / tool).write_text(f"#!/bin/sh\ntouch {tmp_path}/called; echo {tool} 1.90.0")
            (tmp_path / tool).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        chain = {"topk": 1, "steps": 1, "draft_tokens": 2, "context_len": 16, "pool": 64}
        with Engine(Target(sglang=str(checkout), device="cpu"), ["fa3"]) as engine:
            result = engine.check("fa3", Case(Mode.LOOP, (Request(2, limit=3),), **chain))
        assert result.verdict == "pass", result.message
        assert not (tmp_path / "called").exists()
        assert "radix tree in Python" in "".join(engine.notices)

    def test_a_run_is_not_resumed_on_other_code(self, cli, checkout):
        edit(checkout / BACKEND, *UNUSED)
        options = ["--sglang", checkout, "--backend", "fa3", "--mode", "decode", "--cases", 1]
        assert cli("run", *options, "-n", 1, "--out", "out").returncode == 0
        edit(checkout / BACKEND, "def unused():\n    return 1", "def unused():\n    return 2")
        done = cli("run", "--resume", "--out", "out")
        assert done.returncode == 2
        assert "has changed since this run began" in done.stderr

    def test_an_edit_that_nothing_reaches_is_not_tested(self, cli, checkout):
        edit(checkout / BACKEND, *UNUSED)
        done = suite_changed(cli, checkout, "--out", "out")
        assert done.returncode == 5
        assert f"not run by any judged case: {BACKEND}:" in done.stdout
        assert "not tested: judged cases ran 0 of 2 changed lines" in done.stdout

    def test_a_triton_kernels_lines_are_traced(self, cli, checkout):
        kernel = checkout / "python/sglang/kernels/ops/speculative/cache_locs.py"
        head, name, rest = kernel.read_text().partition("def assign_draft_cache_locs_contiguous(")
        assert "tl.program_id(axis=0)" in rest
        kernel.write_text(head + name + rest.replace("program_id(axis=0)", "program_id(0)", 1))
        edit(checkout / BACKEND, *UNUSED)
        done = suite_changed(cli, checkout, "--out", "out")
        assert done.returncode == 5, "one function that ran does not make up for the other"
        assert f"not tested: no changed line of unused in {BACKEND} ran" in done.stdout
        changes = json.loads((cli.folder / "out/changed/run.json").read_text())["changes"]
        assert (changes["reached"], list(changes["unreached"])) == (1, [BACKEND])
