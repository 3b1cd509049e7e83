"""Registration, selection and slash commands, on a small tree of registered files."""

import json
import runpy
import subprocess
import sys

import pytest

from specdiff.cases import UsageError
from specdiff.ci import registry
from specdiff.ci.changes import affected_by
from specdiff.ci.gpu_classes import GPU_CLASSES, Architecture, class_named, class_with
from specdiff.harness.commands.ci_runs import plan_comment
from specdiff.harness.environment import machine
from specdiff.harness.environment.sglang_source import find_sglang
from specdiff.harness.plugin import selection as pytest_selection

FILE = """\
import sys
from specdiff.ci.register import register_cpu_ci, register_cuda_ci, run_file
register_cpu_ci({seconds}, "base-a-test-cpu")
register_cuda_ci(est_time={seconds}, stage="{stage}", runner_config="{config}")

class TestIt:
    def test_first(self):
        assert {passes}

    def test_second(self):
        assert sys

if __name__ == "__main__":
    sys.exit(run_file(__file__))
"""


@pytest.fixture
def root(tmp_path):
    for path, seconds, stage, config in (
        ("spec/verify/test_tree.py", 50, "base-b", "1-gpu-large"),
        ("spec/draft/test_tree.py", 30, "base-b", "4-gpu-b200"),
        ("spec/draft/test_chain.py", 25, "nightly", "1-gpu-large"),
        ("attention/test_broken.py", 10, "base-b", "1-gpu-large"),
    ):
        file = tmp_path / "registered" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        passes = "broken" not in path
        file.write_text(FILE.format(seconds=seconds, stage=stage, config=config, passes=passes))
    (tmp_path / "test_outside.py").write_text(FILE)
    return tmp_path / "registered"


def test_sglangs_own_parser_reads_our_files_as_we_do():
    parser = runpy.run_path(str(find_sglang("0.5.17").root / "sglang/test/ci/ci_register.py"))
    # As SGLang's run_suite.py collects them.
    files = sorted(registry.BUILT_IN.rglob("*.py"))
    files = [file for file in files if file.name not in ("conftest.py", "__init__.py")]
    theirs = parser["collect_tests"]([str(file) for file in files])
    ours = [r for file in files for r in registry.registrations(file)]
    assert len(ours) > len(files) > 5
    # Emulated runs are ours alone: SGLang's first CPU stage has no time for them.
    assert [(r.filename, r.effective_suite, r.est_time) for r in theirs if not r.disabled] == [
        (str(r.file), f"{r.stage}-test-{r.gpu_class.runner_config}", r.seconds)
        for r in ours
        if r.gpu_class.label != "cpu"
    ]


@pytest.mark.parametrize("gpu_class", GPU_CLASSES, ids=lambda c: c.label)
def test_every_class_has_a_pull_request_suite(gpu_class):
    assert registry.select(registry.files_in(registry.BUILT_IN), gpu_class, "pr")


@pytest.mark.parametrize(
    ("arguments", "summary", "code"),
    [
        ("-f", "1 failed in", 1),
        ("TestIt.test_second -f", "1 passed in", 0),
        ("", "1 failed, 1 passed", 1),
    ],
)
def test_a_file_runs_as_sglangs_runner_means_it(root, arguments, summary, code):
    command = [sys.executable, "attention/test_broken.py", *arguments.split()]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=60)
    assert summary in done.stdout
    assert done.returncode == code


def test_shards_are_balanced_and_cover_each_file_once(root):
    chosen = registry.select(registry.files_in(root), class_named("cpu"), None)
    shards = [[r.seconds for r in registry.shard(chosen, f"{i}/2")] for i in (1, 2)]
    assert [sorted(shard) for shard in shards] == [[10, 50], [25, 30]]
    with pytest.raises(UsageError, match="I/N"):
        registry.shard(chosen, "0/2")


def test_the_local_class_is_the_largest_that_the_gpus_fill():
    hopper = [class_with(Architecture.HOPPER, count).label for count in (1, 3, 8)]
    assert hopper == ["1-gpu-h100", "2-gpu-h100", "8-gpu-h200"]
    assert class_with(Architecture.BLACKWELL, 1).label == "4-gpu-b200"


def test_workers_take_the_visible_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(machine, "find_gpu", lambda: machine.GPU("H100", 9, 2, 80 << 30, 0))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    assert [pytest_selection.gpu_for(f"gw{n}") for n in range(3)] == ["5", "7", "5"]


def test_a_gpu_job_may_not_fall_back_to_emulation(monkeypatch):
    monkeypatch.setattr(machine, "real_lane", lambda: "SGLang's kernels are not installed")
    with pytest.raises(UsageError, match="no real kernel"):
        pytest_selection.require_real_kernels({"gpu_class": "1-gpu-h100", "device": None})
    pytest_selection.require_real_kernels({"gpu_class": "1-gpu-h100", "device": "cpu"})


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ("--gpu-class=8-gpu-b200", {"spec/draft/test_tree.py"}),
        ("--gpu-class=1-gpu-h100 --stage=pr --group=spec", {"spec/verify/test_tree.py"}),
        ("--shard=2/2", {"spec/draft/test_tree.py", "spec/draft/test_chain.py"}),
    ],
)
def test_pytest_picks_by_class_stage_group_and_shard(root, options, files):
    command = [sys.executable, "-m", "pytest", "--import-mode=importlib", "--co", "-q"]
    command += ["--device=cpu", *options.split()]
    lines = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.splitlines()
    assert {line.partition("::")[0] for line in lines if "::" in line} == files


@pytest.mark.parametrize(
    ("comment", "paths", "errors"),
    [
        ("\u200b /rerun-group /spec/draft/\r\nattention", "draft/test_chain draft/test_tree", 0),
        ("/rerun-group --hw cuda attention attention", "attention/test_broken", 0),
        ("/rerun-group attention nope", "", 1),
        ("/rerun-group .. spec/../.. /etc", "", 3),
        ("/rerun-test test_chain.py nope.py", "draft/test_chain", 1),
        ("/rerun-test test_tree.py", "", 1),
        (
            "/rerun-test test/registered/spec/draft/test_tree.py::TestIt.test_first",
            "draft/test_tree",
            0,
        ),
        ("/rerun-test `test_t*.py`", "draft/test_tree verify/test_tree", 0),
        ("/rerun-test spec/d*", "draft/test_chain draft/test_tree", 0),
        ("/rerun-test test_c*.py::TestIt test_chain.py::Other test_chain.py::TestIt;id", "", 3),
        ("/rerun-test ../test_outside.py ../* $(id) --pdb abcdef123456", "", 5),
    ],
)
def test_names_resolve_as_in_sglang_and_stay_inside(root, comment, paths, errors):
    plan = plan_comment(comment, root, [])
    jobs = plan.by_class().get(class_named("cpu"), [])
    assert [job.path.removeprefix("spec/").removesuffix(".py") for job in jobs] == paths.split()
    assert len(plan.errors) == errors


@pytest.mark.parametrize("comment", ["", "/rerun-stage base-b", "/rerun-group", "/rerun-failed-ci"])
def test_a_bad_command_is_refused(root, comment):
    with pytest.raises(UsageError):
        plan_comment(comment, root, [])


def test_a_rerun_says_what_passed_and_its_failures_can_be_rerun(cli, root):
    options = ("--registered", root, "-n", 1)
    done = cli("rerun", "/rerun-test test_broken.py test_chain.py `@all", *options, "--out", "a")
    assert done.returncode == 1
    assert done.stdout.startswith("❌ `cpu` (2 tests): ran emulated kernels")
    assert "attention/test_broken.py  # base-a, failed" in done.stdout
    assert "spec/draft/test_chain.py  # base-a, passed" in done.stdout
    assert "`1-gpu-h100` (2 tests): not run on this machine" in done.stdout
    assert "⛔ `` `@all ``: " in done.stdout

    again = cli("rerun", "/rerun-failed-ci", "--run", "a", "--dry-run", *options)
    assert again.stdout.splitlines()[::2] == [
        "📋 `cpu` (1 test): planned",
        "python3 registered/attention/test_broken.py TestIt.test_first  # base-a",
    ]
    matrix = json.loads(cli("rerun", "/rerun-group spec/verify", "--matrix", *options).stdout)
    assert [(job["runs_on"], job["device"]) for job in matrix["include"]] == [
        ("ubuntu-latest", "cpu"),
        ("1-gpu-h100", "cuda"),
    ]


@pytest.mark.parametrize(
    "command", [("suite",), ("rerun", "/specdiff rerun-group spec/verify")], ids=["suite", "rerun"]
)
def test_a_matrix_has_only_the_classes_that_have_runners(cli, command):
    def classes(named):
        matrix = json.loads(cli(*command, "--matrix", "--classes", named).stdout)
        return {job["gpu_class"] for job in matrix["include"]}

    assert classes("cpu") == {"cpu"}
    assert classes("cpu, 8-gpu-h200") == {"cpu", "8-gpu-h200"}
    assert cli(*command, "--matrix", "--classes", "h300").returncode == 2
    matrix = json.loads(cli(*command, "--matrix", "--classes", "1-gpu-h100 = mine,").stdout)
    assert {(job["gpu_class"], job["runs_on"]) for job in matrix["include"]} == {
        ("1-gpu-h100", "mine")
    }


def test_no_built_in_file_joins_sglangs_first_cpu_stage():
    for file in registry.files_in(registry.BUILT_IN):
        markers = [line for line in file.read_text().splitlines() if line.startswith("register_c")]
        assert markers, f"SGLang's lint wants a marker of its own in {file}"
        assert all("disabled=" in line for line in markers if "_cpu_" in line)


def test_a_diff_picks_its_groups_and_backends(cli):
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=cli.folder, check=True, capture_output=True)

    git("init")
    git("commit", "--allow-empty", "-m", "base")
    managers = cli.folder / "python/sglang/srt/managers"
    managers.mkdir(parents=True)
    (managers / "scheduler.py").write_text("def run():\n    return 1\n")
    listed = cli("suite", "--changed", "HEAD", "--dry-run").stdout.splitlines()[1:]
    assert [line.split()[0] for line in listed] == [
        "known/test_known_issues.py",
        "reverts/test_reverts.py",
        "spec/loop/test_algorithms.py",
        "spec/loop/test_histories.py",
        "spec/states/test_states.py",
    ]
    assert cli("suite", "--changed", "nowhere").returncode == 2

    attention = "python/sglang/srt/layers/attention"
    assert affected_by([f"{attention}/trtllm_mha_backend.py", "README.md"]).backends == (
        "trtllm_mha",
    )
    assert (
        affected_by([f"{attention}/trtllm_mha_backend.py", f"{attention}/utils.py"]).backends == ()
    )
    assert affected_by(["python/sglang/srt/models/llama.py"]).groups == ("spec/models",)
    assert affected_by(["python/sglang/srt/parser/jinja.py", "docs/attention.md"]).groups == ()
