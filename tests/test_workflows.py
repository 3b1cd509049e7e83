"""Runs the workflows' own scripts, as a runner does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

WORKFLOWS = Path(__file__).parents[1] / ".github/workflows"


def jobs_of(workflow):
    return yaml.safe_load((WORKFLOWS / workflow).read_text())["jobs"]


def run_step(folder, workflow, job, step, **variables):
    """The outputs of the step with this id."""
    (script,) = (s["run"] for s in jobs_of(workflow)[job]["steps"] if s.get("id") == step)
    (outputs := folder / "outputs").write_text("")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path, "GITHUB_OUTPUT": str(outputs), **variables}
    subprocess.run(["bash", "-e", "-c", script], cwd=folder, env=variables, check=True)
    return dict(line.split("=", 1) for line in outputs.read_text().splitlines())


@pytest.mark.parametrize(
    ("workflow", "job", "classes", "runs"),
    [
        ("pr.yml", "suite", "cpu", True),
        ("nightly.yml", "search", "cpu", False),
        ("nightly.yml", "search", "cpu,1-gpu-h100", True),
    ],
)
def test_no_job_gets_an_empty_matrix(tmp_path, workflow, job, classes, runs):
    outputs = run_step(tmp_path, workflow, "plan", "plan", CLASSES=classes)
    if runs:
        assert json.loads(outputs["matrix"])["include"]
    else:
        assert not outputs
        assert jobs_of(workflow)[job]["if"] == "${{ needs.plan.outputs.matrix }}"


@pytest.mark.parametrize(("group", "runs"), [("spec/verify", True), ("kernels", False)])
def test_a_rerun_names_the_classes_that_have_no_runner(tmp_path, group, runs):
    comment = f"/rerun-group {group}"
    outputs = run_step(tmp_path, "rerun.yml", "plan", "plan", CLASSES="cpu", COMMENT=comment)
    reply = (tmp_path / "reply.md").read_text()
    assert ("matrix" in outputs) == runs
    assert "⚠️ `1-gpu-h100`" in reply
    assert "planned" not in reply
    assert "`cpu`" not in reply


def test_a_rerun_answers_a_name_that_does_not_exist(tmp_path):
    comment = "/rerun-group nowhere"
    assert not run_step(tmp_path, "rerun.yml", "plan", "plan", CLASSES="cpu", COMMENT=comment)
    assert (tmp_path / "reply.md").read_text().startswith("⛔")


@pytest.mark.skipif(not shutil.which("jq"), reason="GitHub's runners have jq, and this machine not")
@pytest.mark.parametrize(("branch", "merged"), [("origin/main", True), (None, False)])
def test_a_rerun_merges_only_a_base_that_the_repository_has(tmp_path, branch, merged):
    def git(*words):
        who = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        return subprocess.check_output(["git", *who, *words], cwd=checkout, text=True).strip()

    def commit(name):
        (checkout / name).write_text(name)
        git("add", name)
        git("commit", "-m", name)
        return git("rev-parse", "HEAD")

    (checkout := tmp_path / "under-test").mkdir()
    git("init")
    root, base = commit("root"), commit("base")
    git("checkout", "--detach", root)
    commit("head")
    if branch:
        git("update-ref", f"refs/remotes/{branch}", base)
    (stored := tmp_path / "earlier/run-cpu/changed").mkdir(parents=True)
    (stored / "run.json").write_text(json.dumps({"options": {"target": {"base": base}}}))
    run_step(tmp_path, "rerun.yml", "run", "merge")
    assert (checkout / "head").exists()
    assert (checkout / "base").exists() == merged
