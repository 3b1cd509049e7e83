"""What people expect of any command."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from specdiff.ci.comments import plan_tests
from specdiff.reports.store import RunFolder

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("command", [(), ("run",), ("report",)])
def test_short_help(cli, command):
    assert cli(*command, "-h").stdout == cli(*command, "--help").stdout != ""


def test_completion(cli):
    asking = {"COMP_WORDS": "specdiff run --serv", "COMP_CWORD": "2"}
    assert cli(_SPECDIFF_COMPLETE="complete_bash", **asking).stdout.split() == ["--server-args"]


@pytest.mark.parametrize("command", [("reverts",), ("--help",), ("suite", "--dry-run")])
def test_a_closed_pipe_is_no_failure(cli, command):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([cli.program, *command], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_path_that_is_not_utf8_is_refused(cli):
    done = cli("run", "--out", os.fsdecode(b"caf\xe9"))
    assert (done.returncode, done.stderr) == (2, "specdiff: b'caf\\xe9' is not UTF-8; rename it\n")
    assert not list(cli.folder.iterdir())


def test_two_runs_cannot_share_a_folder(cli):
    RunFolder(cli.folder / "out").claim()
    done = cli("run", "--out", "out", SPECDIFF_CLAIMED_OUT="")
    assert (done.returncode, done.stderr) == (
        2,
        "specdiff: another run is using out; choose another --out\n",
    )


@pytest.mark.parametrize(
    "changed", [("--seed", 99), ("--backend", "triton"), ("--fixed",), ("--gpu-class", "blackwell")]
)
def test_resuming_refuses_other_options(cli, changed):
    shutil.copytree(ROOT / "tests/released/89a0c11/unfinished", cli.folder / "out")
    before = cli.results()
    done = cli("run", "--resume", "--out", "out", *changed)
    assert done.returncode == 2
    assert f"began with another {changed[0]};" in done.stderr
    assert cli.results() == before


def test_rerun_test_takes_commas():
    def planned(*words):
        plan = plan_tests(ROOT / "registered", words, lambda case_id: [])
        return {(job.path, job.selector) for job in plan.jobs}, plan.errors

    assert planned("test_verify.py,", "test_draft.py") == planned("test_verify.py,test_draft.py")
    selector = "TestVerify.test_tree[a,b]"
    assert planned(f"test_verify.py::{selector},test_draft.py") == (
        {("spec/verify/test_verify.py", selector), ("spec/draft/test_draft.py", "")},
        [],
    )
