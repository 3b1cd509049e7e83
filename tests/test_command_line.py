import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

REGISTERED = Path(__file__).parents[1] / "registered"
MISMATCH = """\
patches:
  - target: sglang.srt.layers.radix_attention.RadixAttention.forward
    edits: [{match: no such line}]
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --backend fa33", "did you mean fa3"),
        ("run --mode verify", "unknown mode 'verify'"),
        ("run --where pagesize>1", "did you mean page_size"),
        ("run --where topk", "cannot read the condition"),
        ("run --where dtype>fp16", "has no order"),
        ("run --where topk>4,topk<2", "loosen --where"),
        ("run --backend fa3 --where page_size=3", "loosen --where"),
        ("run --backend fa3 --where context_len=131072,full_batch=1", "seq_len=131070"),
        ("run --mode decode --where topk>1", "loosen --where"),
        ("run --device cuda", "use --device cpu"),
        ("run --device gpu", "unknown device"),
        ("run --gpu-class a100", "unknown GPU class"),
        ("run --cases 0", "above 0"),
        ("run --cases many", "Invalid value for '--cases'"),
        ("run --seconds nan", "above 0"),
        ("run -n 0", "above 0"),
        ("run --no-such-flag", "--no-such-flag"),
        ("run --revert-pr 1", "27360"),
        ("run --keep-guards", "add --revert-pr"),
        ("run --sglang ./nowhere", "holds no sglang package"),
        ("run --patch absent.yaml", "cannot read absent.yaml"),
        ("run --patch mismatch.yaml", "does not apply"),
        ("run --out mismatch.yaml/out", "cannot write"),
        ("run --backend fa3 --where head_dim=72", "multiples of 16"),
        ("run --sglang ~nobody-here/sglang", "holds no sglang package"),
        ("run --out " + "x" * 300, "File name too long"),
        ("run --resume", "add --out"),
        ("replay mismatch.yaml", "mismatch.yaml is not valid JSON"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_line_and_exit_2(cli, arguments, message):
    (cli.folder / "mismatch.yaml").write_text(MISMATCH)
    done = cli(*arguments.split())
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("fetching")]
    assert message in line
    assert done.returncode == 2
    assert [path.name for path in cli.folder.iterdir()] == ["mismatch.yaml"]


@pytest.mark.slow
def test_doctor_says_what_cannot_run_and_why(cli):
    done = cli("doctor")
    assert done.returncode == 0
    assert "GPU: cannot be used, because" in done.stdout
    assert "trtllm_mha takes only topk 1" in done.stdout


def test_nothing_exercised_is_not_a_pass(cli):
    done = cli("run", "--backend", "trtllm_mha", "--where", "topk>1", "--out", "out")
    assert done.returncode == 5
    assert {result["verdict"] for result in cli.results()} == {"unsupported"}


@pytest.mark.slow
def test_a_run_stores_the_same_results_with_any_number_of_workers(cli):
    options = ["--backend", "fa3,trtllm_mha", "--cases", 12, "--seed", 3, "--where", "seq_len<99"]
    one, two = (cli("run", *options, "-n", n, "--out", f"out{n}") for n in (1, 2))
    assert (one.returncode, two.returncode) == (0, 0)
    assert "emulating, because" in one.stdout

    def outcomes(out):
        return sorted((r["backend"], r["case_id"], r["verdict"]) for r in cli.results(out))

    assert len(outcomes("out1")) == 24
    assert outcomes("out1") == outcomes("out2")
    assert cli.results("out1")[0].keys() >= {
        *("format", "case_id", "case", "features", "backend", "mode", "execution", "kernels"),
        *("verdict", "oracle", "message", "known_issue", "seconds"),
    }
    run = json.loads((cli.folder / "out1" / "run.json").read_text())
    assert (run["format"], run["seed"], run["kernels"]) == (1, 3, "emulated")
    assert run["versions"].keys() >= {"sglang", "torch", "specdiff"}

    again = cli("run", *options, "--out", "out1")
    assert (again.returncode, len(cli.results("out1"))) == (2, 24)


@pytest.mark.slow
def test_no_known_reports_a_known_issue_as_one_failure(cli):
    options = ["--backend", "fa3", "--mode", "target_verify", "--cases", 2, "-n", 1]
    options += ["--where", "topk>1,sinks=1,seq_len<60,local=0,kv_dtype=auto"]
    done = cli("run", *options, "--no-known", "--out", "out")
    assert done.returncode == 1
    assert done.stdout.count("known issue: tree-sink-counted-twice") == 1


def test_a_mode_that_the_default_release_lacks_runs_on_the_last_that_has_it(cli):
    options = ["--backend", "fa3", "--where", "seq_len<60", "--cases", 2, "-n", 1]
    done = cli("run", "--mode", "draft_extend", *options, "--out", "out")
    assert done.returncode == 0
    assert done.stdout.startswith("SGLang 0.5.13.post1")
    assert [result["verdict"] for result in cli.results()] == ["pass", "pass"]


@pytest.mark.slow
def test_the_search_finds_27360_and_hands_over_a_tiny_case(cli):
    done = cli(
        "run", "-x", "-n", 2, "--seconds", 30, "--out", "a b", SGLANG_DEBUG_REVERT_PR="27360"
    )
    assert done.returncode == 1
    assert "out of bounds" in done.stdout
    (saved,) = (cli.folder / "a b" / "failures").iterdir()
    case = json.loads(saved.read_text())["case"]
    assert (len(case["requests"]), case["topk"], case["page_size"]) == (1, 2, 2)

    (command,) = [line for line in done.stdout.splitlines() if line.startswith("replay: ")]
    assert cli(*shlex.split(command)[2:]).returncode == 1
    assert cli("replay", saved).returncode == 0


@pytest.mark.slow
def test_pytest_takes_the_same_options_under_xdist(cli):
    command = [sys.executable, "-m", "pytest", REGISTERED / "spec" / "draft", "-n", "2"]
    command += [
        "--backend",
        "fa3",
        "--where",
        "page_size=2,steps=5,seq_len<99,topk<3",
        "--cases",
        "2",
    ]
    command += ["--mode", "draft_decode", "--device", "cpu", "--revert-pr", "27360", "--out", "out"]
    done = subprocess.run(command, cwd=cli.folder, capture_output=True, text=True)
    assert "1 failed, 3 passed" in done.stdout
    assert "replay: specdiff replay out/failures/" in done.stdout
    assert "specdiff ran emulated kernels" in done.stdout
    assert len(cli.results()) == 8


def test_pytest_does_not_pass_when_nothing_ran(cli):
    command = [sys.executable, "-m", "pytest", REGISTERED / "spec" / "verify"]
    command += ["--backend=trtllm_mha", "--where=topk>1"]
    assert subprocess.run(command, cwd=cli.folder, capture_output=True).returncode == 5


def test_the_plugin_leaves_other_projects_alone(tmp_path):
    (tmp_path / "conftest.py").write_text(
        "def pytest_addoption(parser):\n    parser.addoption('--device')\n"
    )
    (tmp_path / "test_theirs.py").write_text(
        "import sys\n"
        "def test(pytestconfig):\n"
        "    assert pytestconfig.getoption('--device') == 'tpu'\n"
        "    assert 'torch' not in sys.modules\n"
    )
    command = [sys.executable, "-m", "pytest", "--device=tpu"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
