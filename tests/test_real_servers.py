"""`specdiff witness`, as far as it goes without a GPU."""

import json
import random
import shlex
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch
import transformers

from specdiff.cases import Case, Mode, Request
from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.errors import UsageError
from specdiff.cases.files import read_yaml
from specdiff.cases.known import FIXES_DIR, Ledger, Witnessed, load_known_issues
from specdiff.cases.ledger_edit import store_witness
from specdiff.cases.models.tiny import WINNERS
from specdiff.harness.environment.sglang_source import DEFAULT_RELEASE
from specdiff.harness.search.engine import Engine
from specdiff.harness.sglang_adapter import real_engine
from specdiff.harness.studies.subjects import find_subject
from specdiff.harness.studies.witness import servers
from specdiff.harness.studies.witness.controls import issues_met, nearest_right
from specdiff.harness.studies.witness.staging import Unstaged, stage
from specdiff.harness.studies.witness.trial import Trial, plan_trial, run_trials
from specdiff.harness.studies.witness.verdict import Measured, judge
from specdiff.harness.workers.trees import Tree
from specdiff.reports.options import Target

ISSUES = {issue.id: issue for issue in load_known_issues()}
MODELS = {
    "fp8-output-dtype": "llama3",
    "triton-decode-window-short": "gemma3",
    "trtllm-softcap-ignored": "gemma2",
    "tree-sink-counted-twice": "gpt-oss with standalone",
    "chunk-in-trees": "llama4 with standalone",
    "mla-tree-verify-pages": "deepseek with deepseek_nextn",
    "conv-float16-tree-does-not-compile": "qwen3-next with qwen3_next_mtp",
    "multi-layer-takes-trees": "mimo-v2-flash with mimo_v2_nextn",
    "frozen-kv-needs-overlap": "gemma4 with gemma4_mtp",
    "canary-compact-layout-ignored": "llama3 with dflash2",
    "longcat-draft-takes-stale-latent": "longcat-flash with longcat_flash_nextn",
}


def staged(name):
    return stage(ISSUES[name].backends[0], ISSUES[name].case)


def test_each_pair_is_picked_for_its_layers_and_algorithm():
    assert {name: staged(name).models for name in MODELS} == MODELS


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_is_served_as_itself(algorithm):
    case = Case(Mode.LOOP, (Request(1),), algorithm=algorithm, topk=1, steps=2, draft_tokens=3)
    words = stage("fa3", case).arguments(Path("models"))
    named = ALGORITHMS[algorithm].server_flags(case)["speculative_algorithm"]
    assert words[words.index("--speculative-algorithm") + 1] == named
    assert ("--enable-multi-layer-eagle" in words) == (algorithm == "multi_layer")


def test_a_switch_reaches_the_launch_command():
    command = staged("plan-stream-not-implemented").launch_command(Path("a b"))
    assert command.startswith("SGLANG_ENABLE_OVERLAP_PLAN_STREAM=1 python3 ")
    assert "--kv-canary raise" in staged("canary-takes-trees").launch_command(Path())


def test_a_fault_of_drafts_is_served_with_a_draft_that_hardly_errs():
    case = ISSUES["draft-branch-keeps-its-keys"].case
    words = stage("fa3", case, of_drafts=True).arguments(Path("m"))
    assert words[words.index("--speculative-draft-model-path") + 1] == "m/target"


@pytest.fixture(scope="module")
def engine():
    with Engine(Target(device="cpu", sglang=DEFAULT_RELEASE), ["fa3"]) as engine:
        yield engine


def greedy_replies(folder, prompts, **fault):
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", dtype="float32", **fault
    )
    for prompt in prompts:
        tokens, logprobs = [], []
        for _ in range(12):
            row = model(torch.tensor([prompt + tokens])).logits[0, -1].log_softmax(0).detach()
            tokens.append(int(row.argmax()))
            logprobs.append(row[list(WINNERS)].tolist())
        yield {"prompt": prompt, "tokens": tokens, "logprobs": logprobs, "hidden_states": None}


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("triton-decode-window-short", {"sliding_window": 1}),
        ("trtllm-softcap-ignored", {"attn_logit_softcapping": 1e4}),
        ("ngram-tree-verified-as-chain", {"rms_norm_eps": 1.0}),
    ],
)
@pytest.mark.slow
def test_the_written_model_is_the_scored_one_and_a_fault_shows(engine, name, fault, tmp_path):
    [trial] = run_trials(
        engine, [plan_trial(engine, find_subject(engine, name, None), tmp_path)], 1
    )
    prompts = [request["input_ids"] for request in trial.staging.turns()[0][:8]]
    for role, change in (("fixed", {}), ("subject", fault)):
        replies = list(greedy_replies(tmp_path / "target", prompts, **change))
        assert {token for reply in replies for token in reply["tokens"]} == {*WINNERS}
        (tmp_path / f"{role}.replies.json").write_text(json.dumps(replies))
    assert engine.start().run_one(trial.job("score")).verdict == "pass"
    subject, fixed = (
        Measured(**json.loads((tmp_path / f"{role}.scores.json").read_text()))
        for role in ("subject", "fixed")
    )
    assert max(fixed.logprob_errors) < 0.2
    assert judge(subject, fixed, None).effect in ("wrong tokens", "wrong logprobs")
    assert judge(fixed, fixed, None).answer == "not seen"


@pytest.mark.slow
def test_the_files_of_each_kind_of_draft_are_written(engine, tmp_path):
    names = ("uno-needs-overlap", "tree-sink-counted-twice", "dspark-result-copied-late")
    trials = [plan_trial(engine, find_subject(engine, n, None), tmp_path / n) for n in names]
    assert [trial.witnessed for trial in run_trials(engine, trials, 1)] == [None] * 3
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.safetensors")}
    assert written >= {
        f"{names[0]}/lora/adapter_model.safetensors",
        f"{names[1]}/target/model-rank-0-part-0.safetensors",
        f"{names[1]}/draft/model.safetensors",
    }
    draft = safetensors.torch.load_file(tmp_path / names[2] / "draft" / "model.safetensors")
    assert any(name.startswith("confidence_head.") for name in draft)


def test_the_nearest_setting_is_served_only_if_the_fixed_tree_refuses():
    def due(own, fixed):
        trial = Trial(None, Path(), servers=dict.fromkeys(("subject", "fixed", "nearest")))
        assert trial.due() == ["subject", "fixed"]
        for role, crash in (("subject", own), ("fixed", fixed)):
            trial.served[role] = Future()
            trial.served[role].set_result(servers.Served(crash=crash))
        return trial.due()

    assert due("KeyError", "") == due("KeyError", "RuntimeError") == []
    assert due("ValueError: slot 1", "ValueError: slot 22") == []
    assert due("KeyError", "ValueError: no trees") == due("", "ValueError") == ["nearest"]


@pytest.mark.parametrize(
    ("changes", "answer", "reason"),
    [
        ({"v_head_dim": 128}, "no model reaches it", "V wider"),
        ({"sinks": True, "softcap": 3}, "no model reaches it", "all of its layers"),
        ({"mode": Mode.IDLE}, "not seen", "no idle pass"),
        ({"requests": (Request(9000),), "context_len": 16384}, "not seen", "over the limit"),
    ],
)
def test_it_says_why_no_server_can_be_started(changes, answer, reason):
    with pytest.raises(Unstaged, match=reason) as raised:
        stage("fa3", Case(Mode.DECODE, (Request(1),)).replace(**changes))
    assert raised.value.answer == answer


def test_the_nearest_right_setting_leaves_every_region():
    wanted = {
        "tree-sink-counted-twice": "a chain",
        "mla-tree-verify-pages": "pages of 1",
        "chunk-not-implemented": "fa3",
        "fp8-output-dtype": "bfloat16",
        "chunk-in-trees": "no speculation",
    }
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        found = {n: nearest_right(engine, staged(n), ISSUES[n].case, ISSUES[n])[0] for n in wanted}
        met = [issue.id for issue in issues_met(engine, staged("tree-draft-swa-pages"))]
    assert found == wanted
    assert "tree-sink-counted-twice" in met  # gpt-oss has sinks, though the case has none.


def noisy(seed, wrong=0, accepts=2.0, **more):
    draw = random.Random(seed)
    gaps = [max(0, draw.gauss(-0.02, 0.01)) for _ in range(3000)] + [0.5] * wrong
    return Measured(gaps=gaps, acceptance=[draw.gauss(accepts, 0.3) for _ in range(96)], **more)


def test_noise_alone_is_never_seen():
    answers = {judge(noisy(2 * seed), noisy(2 * seed + 1), None).answer for seed in range(60)}
    assert answers == {"not seen"}


@pytest.mark.parametrize(
    ("subject", "fixed", "effect", "said"),
    [
        (noisy(1, wrong=20), noisy(2), "wrong tokens", "20 of 3,020"),
        (noisy(1, wrong=3), noisy(2), None, "within the control's noise"),
        (noisy(1, accepts=1.6), noisy(2), "lost acceptance", "with the fix"),
        (Measured("KeyError: 1"), noisy(2), "crash", "KeyError"),
        (Measured("torch.OutOfMemoryError: CUDA out of memory."), noisy(2), None, "fewer at once"),
        (noisy(1, logprob_errors=[1] * 20), noisy(2, logprob_errors=[0]), "wrong logprobs", "20"),
        (noisy(1, logprob_errors=[1] * 20), noisy(2), None, "within"),
        (Measured(unscored="it broke"), noisy(2), None, "could not be scored"),
        (Measured(late=True), noisy(2), None, "--timeout"),
        (Measured("KeyError: 1"), Measured("KeyError: 1"), None, "no control"),
        (Measured(gaps=[5] * 20), Measured(gaps=[5] * 20), None, "wrong tokens too"),
        (
            noisy(1, state_errors=[1] * 20),
            noisy(2, state_errors=[0.01]),
            "wrong hidden states",
            "20",
        ),
    ],
)
def test_a_fault_is_seen_only_if_the_controls_lack_it(subject, fixed, effect, said):
    found = judge(subject, fixed, None)
    assert (found.effect, found.answer == "seen", said in found.detail) == (effect, bool(effect), 1)


def test_without_a_fix_another_bug_of_the_setting_may_be_the_cause():
    wrong = noisy(1, wrong=20)
    assert judge(wrong, None, noisy(2)).effect == "wrong tokens"
    assert "no fix tells whose" in judge(wrong, None, noisy(2), ["another"]).detail


def test_a_small_loss_of_acceptance_shows_request_by_request():
    right = noisy(1)
    worse = replace(right, acceptance=[a - 0.1 * (n % 2) for n, a in enumerate(right.acceptance)])
    assert judge(worse, right, None).effect == "lost acceptance"


FAKE_SGLANG = """
import os, subprocess, sys, time
MARK = "on disk"
class Engine:
    def __init__(self, server_args):
        self.how, pids = server_args
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
        open(pids + ".part", "w").write(f"{os.getpid()} {child.pid}")
        os.rename(pids + ".part", pids)
    def generate(self, input_ids):
        time.sleep(300 * (self.how == "hang"))
        assert self.how != "crash", "it broke"
        return [{"output_ids": [MARK], "meta_info": {}}]
"""


@pytest.fixture
def serve(tmp_path):
    """Serves a package that stands for SGLang. It starts a process of its own, as that does."""
    (entrypoints := tmp_path / "sglang" / "srt" / "entrypoints").mkdir(parents=True)
    (entrypoints / "engine.py").write_text("from sglang import Engine")
    (tmp_path / "sglang" / "srt" / "server_args.py").write_text("prepare_server_args = list")
    (tmp_path / "sglang" / "__init__.py").write_text(FAKE_SGLANG)

    def serve(running, how, sources=None):
        tree, arguments = Tree("own", tmp_path, sources or {}), [how, str(tmp_path / "pids")]
        return running.serve(
            tree, servers.Order(arguments, [[{"input_ids": [1]}]]), tmp_path / "server"
        )

    return serve


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def all_ended(folder):
    pids = {*map(int, (folder / "pids").read_text().split())}
    alive = (p for p in psutil.process_iter(["status"]) if p.info["status"] != "zombie")
    return not pids & {process.pid for process in alive}


@pytest.mark.parametrize("how", ["answer", "crash", "hang"])
def test_no_process_outlives_its_server(serve, tmp_path, how):
    path = (tmp_path / "sglang" / "__init__.py").resolve()
    patched = {str(path): FAKE_SGLANG.replace("on disk", "patched")}
    served = serve(servers.Servers(tmp_path, 5 if how == "hang" else 60), how, patched)
    outcome = {"answer": [r["tokens"] for r in served.replies], "crash": served.crash}
    expected = {"answer": [["patched"]], "crash": "AssertionError: it broke", "hang": True}
    assert outcome.get(how, served.late) == expected[how]
    assert path.read_text() == FAKE_SGLANG
    wait_until(lambda: all_ended(tmp_path))


def test_a_later_turn_goes_on_from_an_earlier_text():
    later = real_engine.continued({"input_ids": [3]}, {"prompt": [1], "tokens": [2]})
    assert later == {"input_ids": [1, 2, 3]}


def test_closing_ends_a_running_server(serve, tmp_path):
    running = servers.Servers(tmp_path, 300)
    with ThreadPoolExecutor() as threads:
        threads.submit(serve, running, "hang")
        wait_until((tmp_path / "pids").exists)
        running.close()
    wait_until(lambda: all_ended(tmp_path))


def test_a_server_ends_when_its_caller_is_killed(serve, tmp_path):
    program = (
        "import sys, pathlib; from specdiff.harness.studies.witness.servers import *;"
        "p = pathlib.Path(sys.argv[1]); Servers(p, 300).serve("
        "Tree('own', p, {}), Order(['hang', str(p / 'pids')], [[{'input_ids': [1]}]]), p / 's')"
    )
    with psutil.Popen([sys.executable, "-c", program, tmp_path]) as caller:
        wait_until((tmp_path / "pids").exists)
        caller.kill()
    wait_until(lambda: all_ended(tmp_path))


@pytest.mark.slow
def test_with_no_gpu_it_prints_a_command_that_sglang_takes(cli, tmp_path):
    done = cli("witness", "tree-sink-counted-twice", "--out", "a b", "--sglang", DEFAULT_RELEASE)
    assert (done.returncode, "needs a GPU" in done.stdout) == (5, True), done.stderr
    command = done.stdout[done.stdout.index("python3 -m") :].strip()
    words = shlex.split(command)
    config = json.loads(Path(words[words.index("--model-path") + 1], "config.json").read_text())
    assert config["architectures"] == ["GptOssForCausalLM"]
    resolved = cli(
        "run", "--server-args", command, "--mode", "target_verify", "--cases", 2, "-n", 1
    )
    assert "known (2): tree-sink-counted-twice" in resolved.stdout, (
        resolved.stdout + resolved.stderr
    )


def test_an_unknown_subject_is_refused(cli):
    done = cli("witness", "tree-sink-counted-twise")
    assert (done.returncode, "did you mean tree-sink-counted-twice" in done.stderr) == (2, True)


ENTRY = (
    "id: mine",
    "title: T.",
    "backends: [fa3]",
    "modes: [decode]",
    "where: page_size=1",
    "signatures: [{oracle: numeric, message: x}]",
    "case: {mode: decode, requests: [{prefix: 1}], v_head_dim: 128}",
)
BLOCK = "format: 1  # kept\nissues:\n  - " + "\n    ".join(ENTRY) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        BLOCK,
        "format: 1  # kept\nissues: [{" + ", ".join(ENTRY) + "}]\n",
        BLOCK.replace(
            "modes:", "witness:\n      answer: seen\n      detail: d\n    # kept\n    modes:"
        ),
        BLOCK + "    witness:\n      answer: seen\n      detail: d\n",
    ],
)
def test_an_answer_is_stored_and_the_rest_is_kept(tmp_path, text):
    (path := tmp_path / "known.yaml").write_text(text)
    for detail in ("a: 'b' #c " * 30, "short"):
        store_witness([path], "mine", answer := Witnessed("not seen", detail))
        assert load_known_issues([path])[-1].witness == answer
    assert path.read_text().count("# kept") == text.count("# kept")
    with pytest.raises(UsageError, match="no ledger has"):
        store_witness([path], "other", answer)


def test_storing_keeps_line_endings_and_permissions(tmp_path):
    (path := tmp_path / "known.yaml").write_text(BLOCK, newline="\r\n")
    path.chmod(0o600)
    store_witness([path], "mine", Witnessed("not seen", "d"))
    assert (path.read_bytes().count(b"\r\n"), path.stat().st_mode & 0o777) == (11, 0o600)


def test_store_writes_to_the_users_ledger(cli, tmp_path):
    (path := tmp_path / "known.yaml").write_text(BLOCK)
    assert cli("witness", "mine", "--known", path, "--store").returncode == 5
    assert load_known_issues([path])[-1].witness.answer == "no model reaches it"


def test_an_answer_from_a_server_is_not_replaced_by_one_from_none(cli, tmp_path):
    served = BLOCK + "    witness: {answer: seen, detail: d, effect: crash, model: Llama}\n"
    (path := tmp_path / "known.yaml").write_text(served)
    assert "not stored" in cli("witness", "mine", "--known", path, "--store").stdout
    assert cli("witness", "mine", "--known", path, "--store", "--revert-pr", 27360).returncode == 2
    assert path.read_text() == served


def test_a_live_issue_has_an_answer_unless_it_awaits_a_server():
    live = [i for i in ISSUES.values() if i.is_in_release(DEFAULT_RELEASE) and not i.installed]
    assert all(issue.witness or staged(issue.id) for issue in live)


def test_an_answer_is_stored_in_any_ledger_that_loads(tmp_path):
    (path := tmp_path / "ledger.yaml").write_text(
        "# é ✓\n" + (FIXES_DIR.parent / "known_issues.yaml").read_text()
    )
    store_witness([path], "dp-idle-draft-swa-columns", answer := Witnessed("not seen", "d"))
    stored = {issue.id: issue.witness for issue in read_yaml(path, Ledger).issues}
    assert stored["dp-idle-draft-swa-columns"] == answer
