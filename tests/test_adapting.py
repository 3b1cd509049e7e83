"""A branch of SGLang that renames what specdiff uses: doctor, drift and the adapter file."""

import re
import runpy
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request, UsageError
from specdiff.cases.histories import smallest_pool
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.releases import is_older
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE, OLDER_RELEASE, find_sglang
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.waivers.probes import _cache_file
from specdiff.harness.workers.messages import Job
from specdiff.harness.workers.trees import Tree
from specdiff.reports.options import Target

pytestmark = pytest.mark.xdist_group("adapting")

CHAIN = {"topk": 1, "steps": 2, "draft_tokens": 3}
DECODE = Case(Mode.DECODE, (Request(3),))
HISTORY = Case(Mode.LOOP, (Request(3, limit=4),), execution="graph", context_len=32, **CHAIN)
HISTORY = HISTORY.replace(pool=smallest_pool(HISTORY))
RENAMED = {"_add_request_to_queue": "_enqueue", "_graphs": "_captured"}
RELEASED_FILE = Path(__file__).parent / "released/1df16cc/specdiff_adapter.py"
Branch = runpy.run_path(str(Path(__file__).with_name("drill.py")))["Branch"]


@pytest.fixture(scope="module")
def branch(tmp_path_factory):
    branch = Branch(tmp_path_factory.mktemp("branch"))
    branch.rename("_add_request_to_queue", "_enqueue", "srt/managers")
    branch.rename("_graphs", "_captured", "srt/model_executor/runner_backend")
    branch.rename("SenderWrapper", "Sender", "srt/managers")
    return branch.root


def engine_on(branch, adapter=None):
    target = Target(sglang=str(branch), device="cpu", no_known=True, adapter=adapter)
    return Engine(target, ["fa3"])


@pytest.mark.slow
@pytest.mark.parametrize("release", [DEFAULT_RELEASE, OLDER_RELEASE])
def test_every_hook_fits_a_release(cli, release):
    done = cli("doctor", "--sglang", release)
    assert done.returncode == 0, done.stdout
    assert re.match(r"SGLang's names: (all \d{3} that|the hooks fit)", done.stdout)


@pytest.mark.slow
def test_doctor_names_what_is_missing(cli, branch):
    done = cli("doctor", "--sglang", branch)
    named = set(re.findall(r'RENAMED = {"(\w+)"', done.stdout))
    assert (done.returncode, named) == (2, {*RENAMED, "SenderWrapper"})
    assert done.stdout.startswith("SGLang's names: 3 of the")
    done = cli("doctor", "--sglang", branch, "--adapter", RELEASED_FILE)
    assert (done.returncode, "that specdiff needs are present" in done.stdout) == (0, True)


@pytest.mark.slow
def test_a_missing_name_stops_only_the_cases_that_need_it(cli, branch):
    run = ("run", "--sglang", branch, "--backend", "fa3", "--no-known", "--cases", 1, "-n", 1)
    done = cli(*run, "--mode", "loop")
    assert done.returncode == 2
    assert re.fullmatch(r"specdiff: this SGLang has no .*RENAMED.*\n", done.stderr)
    assert cli(*run, "--mode", "decode", "--where", "execution=eager,local=0").returncode == 0


@pytest.mark.slow
def test_a_released_adapter_file_lets_a_history_pass(branch, tmp_path):
    (hook := tmp_path / "hook.py").write_text(f"RENAMED = {RENAMED}")
    with engine_on(branch, str(hook)) as engine:
        with pytest.raises(UsageError, match=r'^.*RENAMED = {"SenderWrapper".*$'):
            engine.check("fa3", HISTORY)
        assert f"--adapter {hook}" in engine.replay_command(Path("case.json"))
    with engine_on(branch, str(RELEASED_FILE)) as engine:
        result = engine.check("fa3", HISTORY)
    assert result.verdict == "pass", result.message


@pytest.mark.parametrize(("release", "older"), [(DEFAULT_RELEASE, False), (OLDER_RELEASE, True)])
def test_an_older_release_is_known_by_what_it_has(release, older, tmp_path):
    assert is_older(find_sglang(release).root) == older
    assert not is_older(tmp_path)
    notices = "".join(Engine(Target(sglang=release, device="cpu"), ["fa3"]).notices)
    assert ("tests no history with algorithm!=eagle" in notices) == older


@pytest.fixture(scope="module")
def other_branch(tmp_path_factory):
    branch = Branch(tmp_path_factory.mktemp("other branch"))
    branch.rename("VerifyStep", "VerifyStage", "srt")
    branch.rename("SGLANG_ENABLE_ASYNC_ASSERT", "SGLANG_ASYNC_ASSERT", "srt")
    # Two kernel packages that are not installed. One has a fallback, which must be taken.
    imports = "import new_kernels.fast\ntry:\n import optional_kernels\nexcept ImportError:\n pass"
    branch.substitute(
        "(?m)^class Scheduler\\(", f"{imports}\nelse:\n 1 / 0\n\\g<0>", "srt/managers"
    )
    return branch.root


def test_a_missing_name_never_makes_a_tree_an_older_release(other_branch):
    own, plain = engine_on(other_branch), Engine(Target(device="cpu"), ["fa3"])
    for name in ("fa3", "fa4", "trtllm_mha", "dsa"):
        assert own.backend(name).refusals == plain.backend(name).refusals
        assert own.backend(name).absent_modes == plain.backend(name).absent_modes


@pytest.mark.slow
def test_a_renamed_variable_is_named_and_one_line_mends_it(other_branch, tmp_path):
    case = HISTORY.replace(switches=("async_asserts",))
    with engine_on(other_branch) as engine:
        assert engine.check("fa3", HISTORY).verdict == "pass"
        with pytest.raises(UsageError, match="ENABLE_ASYNC_ASSERT"):
            engine.check("fa3", case)
    hook = tmp_path / "hook.py"
    hook.write_text("RENAMED = {'SGLANG_ENABLE_ASYNC_ASSERT': 'SGLANG_ASYNC_ASSERT'}")
    with engine_on(other_branch, str(hook)) as engine:
        assert engine.check("fa3", case).verdict == "pass"


@pytest.mark.slow
def test_drift_says_what_was_lost_and_what_is_new(cli, tmp_path):
    branch = Branch(tmp_path / "branch")
    branch.rename("NgramCorpus", "NgramStore", "srt")
    branch.substitute(r"    NGRAM = auto\(\)\n", r"\g<0>    HYDRA = auto()\n", "srt/speculative")
    branch.substitute("ENCODER_ONLY", "ENCODER", "srt/layers/attention", near="class TRTLLMHAAttn")
    done = cli("drift", "--sglang", branch.root, "--backend", "fa3", "-n", 1)
    assert done.returncode == 5, done.stderr
    for line in (
        r'hook: this SGLang has no \S+:NgramCorpus, .*RENAMED = {"NgramCorpus"',
        "new: the algorithm HYDRA is not tested; give it an Algorithm",
        "stale: the fix of trtllm-bidirectional-decoder-is-causal: .*; mend cases/fixes/",
        "lost: .*algorithm=ngram.*: by that hook",
    ):
        assert re.search(f"^{line}", done.stdout, re.M), done.stdout


@pytest.mark.slow
def test_an_adapter_file_that_raises_gives_one_line(branch, tmp_path):
    (hook := tmp_path / "hook.py").write_text("def adapt():\n    1 / 0\n")
    line = r"^\S+hook.py raised ZeroDivisionError: division by zero; mend it$"
    with engine_on(branch, str(hook)) as engine, pytest.raises(UsageError, match=line):
        engine.check("fa3", DECODE)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("def adapt(:", r"specdiff_adapter.py:1 is not Python"),
        (
            "RENAMED = {'_grpahs': 'x'}",
            r"unknown key of RENAMED '_grpahs' \(did you mean _graphs\?\); check its spelling$",
        ),
        ("RENAMED = dict(_graphs='x')", "as a literal"),
        ("RENAMED: dict = {'_graphs': 1}", "as a literal"),
    ],
)
def test_a_checkouts_bad_adapter_file_is_refused(tmp_path, text, complaint):
    (tmp_path / "specdiff_adapter.py").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        load_adapter_file(None, tmp_path / "python")


def test_cached_probes_depend_on_the_adapter_files_text(tmp_path):
    engine = Engine(Target(device="cpu"), ["fa3"])
    hook, files = tmp_path / "specdiff_adapter.py", set()
    for text in ("", "def adapt(): pass"):
        hook.write_text(text)
        adapter = load_adapter_file(None, tmp_path)
        files.add(_cache_file(Job("fa3", DECODE), Tree("own", tmp_path, {}), engine.lane, adapter))
    assert len(files) == 2


@pytest.mark.parametrize("name", ["LinearAttnBackends", "multi_layer_eagle_worker_v2"])
def test_a_name_that_the_adapter_composes_can_be_renamed(tmp_path, name):
    (path := tmp_path / "adapter.py").write_text(f"RENAMED = { ({name: 'other'}) }")
    assert load_adapter_file(str(path), tmp_path).renamed == {name: "other"}
