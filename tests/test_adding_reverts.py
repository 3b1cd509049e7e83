"""`specdiff reverts --add`, and the patches that it derives."""

import ast
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specdiff.cases.errors import UsageError
from specdiff.cases.files import read_yaml
from specdiff.cases.patches import Revert
from specdiff.harness.environment.patching.from_git import Fix, fix_in_file, undoing
from specdiff.harness.environment.patching.from_texts import kept_members, patches_between
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, find_sglang
from specdiff.harness.studies.new_revert import aimed
from specdiff.reference.modes import Mode
from specdiff.reports.options import Search

FA = "python/sglang/srt/layers/attention/flashattention_backend.py"


def undone(tmp_path, present, wanted):
    (tmp_path / "sglang").mkdir(exist_ok=True)
    (tmp_path / "sglang" / "m.py").write_text(present)
    patches = patches_between("sglang.m", present, wanted)
    return next(iter(patched_sources(patches, tmp_path).values()), present)


statements = st.recursive(
    st.sampled_from([["a += 1"], ["b = a"], ["g(", "    a,", ")"], ["", "pass"], ["# c", "pass"]]),
    lambda inner: st.lists(inner, min_size=1, max_size=3).map(
        lambda parts: ["if a:", *(f"    {x}".rstrip() for part in parts for x in part)]
    ),
    max_leaves=6,
)
functions = st.lists(statements, min_size=1, max_size=6).map(
    lambda parts: (
        "class C:\n    def f(a):\n"
        + "".join(f"        {line}".rstrip() + "\n" for part in parts for line in part)
    )
)


@given(functions, functions)
def test_the_patches_give_the_old_code(tmp_path, present, wanted):
    assert ast.dump(ast.parse(undone(tmp_path, present, wanted))) == ast.dump(ast.parse(wanted))


def test_what_the_fix_removed_comes_back_where_it_is_used(tmp_path):
    present = "from math import ceil\n\ndef f(n):\n    return ceil(n / 2)\n"
    wanted = "from math import floor\nHALF = 2\ndef g(n):\n    return floor(n / HALF)\n"
    wanted += "def f(n):\n    return g(n)\n"
    exec(undone(tmp_path, present, wanted), names := {})
    assert names["f"](3) == 1


@pytest.mark.parametrize(
    ("present", "wanted"),
    [
        ("N = 2\ndef f():\n    return N\n", "N = 1\ndef f():\n    return N\n"),
        ("class C(A):\n    pass\n", "class C(B):\n    pass\n"),
        ("if a:\n    import b\n", "if c:\n    import b\n"),
        ("N = 2\n", "N = 1\n"),
        ("def f():\n    return {}\n", "CACHE = {}\ndef f():\n    return CACHE\n"),
        ("def f(a=1):\n    pass\n", "K = 3\ndef f(a=K):\n    pass\n"),
        (
            "def f():\n    return 1\ndef f():\n    pass\n",
            "def f():\n    return 2\ndef f():\n    pass\n",
        ),
        ("class C:\n    n = 2\n", "class C:\n    n = 1\n"),
        ("class C:\n    pass\n", "class C:\n    def f(self):\n        pass\n"),
    ],
)
def test_a_change_that_no_patch_can_undo_is_refused(tmp_path, present, wanted):
    with pytest.raises(UsageError, match="outside its functions"):
        undone(tmp_path, present, wanted)


DIFF = """\
--- a/python/sglang/m.py
+++ b/python/sglang/m.py
@@ -1,3 +1,3 @@
 def f():
-    return 0
+    return 1
 # between
@@ -5,2 +5,2 @@ def g():
     pass
-    return 0
+    return 2
--- a/sgl-kernel/csrc/k.cu
+++ b/sgl-kernel/csrc/k.cu
@@ -1 +1 @@
-a
+b
"""
FIXED = "def f():\n    return 1\n# between\ndef g():\n    pass\n    return 2\n"


@pytest.fixture
def small_tree(tmp_path):
    (tmp_path / "sglang").mkdir()
    (tmp_path / "sglang" / "m.py").write_text(FIXED)
    return tmp_path


@pytest.mark.parametrize(
    "saved",
    [DIFF.encode(), DIFF.replace("\n", "\r\n").encode("utf-16"), DIFF.rstrip().encode("utf-8-sig")],
)
def test_a_diff_reads_alike_however_it_was_saved(small_tree, saved):
    (path := small_tree / "12.diff").write_bytes(saved)
    fix = fix_in_file(path)
    patches, edited, others = undoing(fix, small_tree)
    assert [edit.replacement for patch in patches for edit in patch.edits] == ["return 0"] * 2
    assert (fix.name, edited, others) == ("12", ["python/sglang/m.py"], ["sgl-kernel/csrc/k.cu"])


def test_what_a_fix_added_to_a_class_is_named():
    wanted = "class C:\n    def f(self):\n        pass\n"
    present = wanted + "    on = True\nclass D:\n    n = 1\n"
    assert kept_members("m", present, wanted) == ["m.C.on = True"]


def test_a_mailed_subject_is_decoded(tmp_path):
    header = "From 1a2b Mon Sep 17 00:00:00 2001\n"
    header += "Subject: [PATCH] =?UTF-8?q?a=20=E2=86=92=20b?=\n (#12)\n\n"
    (path := tmp_path / "0001-a.patch").write_text(header + DIFF)
    assert (fix_in_file(path).subject, fix_in_file(path).name) == ("a \u2192 b (#12)", "12")


def test_it_names_the_hunk_that_no_longer_applies(small_tree):
    (small_tree / "sglang" / "m.py").write_text(FIXED.replace("2", "3"))
    with pytest.raises(
        UsageError, match=r"python/sglang/m.py: hunk 2 \(line 5, def g\(\):\) found"
    ):
        undoing(Fix(DIFF, "", "x.diff"), small_tree)


def test_the_search_is_aimed_by_the_paths():
    assert aimed(Search(), [FA]).backends == ("fa3", "fa4")
    worker = aimed(Search(), ["python/sglang/srt/speculative/ngram_worker.py"])
    assert (worker.modes, worker.where) == ((Mode.LOOP,), "algorithm=ngram")
    assert aimed(Search(backends=("fa4",)), [FA]).backends == ("fa4",)


@pytest.mark.slow
def test_a_commit_becomes_an_entry_that_the_variable_brings_back(cli, tmp_path):
    checkout, own = tmp_path / "checkout", {"SPECDIFF_REVERTS": str(tmp_path / "own")}
    shutil.copytree(find_sglang(DEFAULT_RELEASE).root / "sglang", checkout / "python" / "sglang")
    right = (checkout / FA).read_text()
    wrong = right.replace("softmax_scale=layer.scaling", "softmax_scale=2 * layer.scaling")
    git = ["git", "-C", checkout, "-c", "user.name=x", "-c", "user.email=x@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    for text, subject in ((wrong, "Start"), (right, "Fix the scale (#99001)")):
        (checkout / FA).write_text(text)
        subprocess.run([*git, "add", FA], check=True)
        subprocess.run([*git, "commit", "-qm", subject], check=True)

    aim = ("--sglang", DEFAULT_RELEASE, "--backend", "fa3", "--mode", "decode", "-n", 1)
    added = cli("reverts", "--add", checkout, "HEAD", *aim, **own)
    assert added.returncode == 0, added.stdout + added.stderr
    entry = read_yaml(tmp_path / "own" / "99001.yaml", Revert)
    assert (entry.bug, entry.oracle) == ("Fix the scale (#99001)", "numeric")
    assert len(entry.case.requests) == 1
    assert "already has 99001" in cli("reverts", "--add", checkout, "HEAD", **own).stderr

    words = ("run", "-x", "--backend", "fa3", "--mode", "decode", "-n", 1)
    assert cli(*words, SGLANG_DEBUG_REVERT_PR="99001", **own).returncode == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "a checkout and a fix's commit, or a diff"),
        (["nothing.diff"], "no file, and no commit"),
        (["prose.txt"], "no diff that git can read"),
        (["prose.txt", "--name", "../x"], "cannot name a revert"),
    ],
)
def test_bad_input_is_refused(cli, tmp_path, words, said):
    (tmp_path / "prose.txt").write_text("no diff\n")
    refused = cli("reverts", "--add", *words)
    assert (refused.returncode, said in refused.stderr) == (2, True), refused.stderr
