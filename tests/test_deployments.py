"""What SGLang makes of a launch command, and what specdiff then searches."""

import functools
import itertools
import json
import os
from unittest import mock

import pytest
from msgspec.structs import replace

from specdiff.cases import Case, Mode, Request, UsageError
from specdiff.cases.serving import configs, own_classes
from specdiff.cases.serving.limits import unmodelled
from specdiff.cases.serving.parts import (
    algorithm_of,
    model_parts,
    parts_of,
    ranks_of,
    speculation_of,
)
from specdiff.cases.serving.pasted import find_launch
from specdiff.cases.serving.records import Launch, Layer, Question, Rejected
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.commands.deployment import search_around
from specdiff.harness.environment.sglang_source import OLDER_RELEASE, SGLangSource
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.exposure import describe_exposure
from specdiff.harness.search.resolving import resolve_all
from specdiff.harness.workers.limits import beyond_emulation
from specdiff.harness.workers.messages import Outcome
from specdiff.reports.options import Search, Target

pytestmark = pytest.mark.xdist_group("deployments")

LLAMA = "--model-path meta-llama/Llama-3.1-8B-Instruct"
STEPS = "--speculative-num-steps 3"
CHAIN = f"{STEPS} --speculative-eagle-topk 1 --speculative-num-draft-tokens 4"
TREE = f"{STEPS} --speculative-eagle-topk 4 --speculative-num-draft-tokens 8"
MTP = f"--speculative-algorithm EAGLE {CHAIN}"
EAGLE3 = "--speculative-algorithm EAGLE3 --speculative-draft-model-path org/draft"
NEXTN = f"--speculative-algorithm NEXTN {CHAIN} --speculative-draft-model-path"
NGRAM = "--speculative-algorithm NGRAM --speculative-num-draft-tokens 4"
SERVER = """\
model-path: meta-llama/Llama-3.1-8B-Instruct
attention-backend: fa3
page-size: 4
speculative-algorithm: EAGLE3
speculative-eagle-topk: 4
speculative-num-steps: 3
speculative-num-draft-tokens: 8
"""
MISTRAL = {"architectures": ["MistralForCausalLM"], "model_type": "mistral", "sliding_window": 4096}
REMOTE = {"model_type": "own", "architectures": ["Own"], "auto_map": {"AutoConfig": "own.Own"}}
COMMANDS = {
    "config": "--config {folder}/server.yaml",
    "config from Windows": "--config {folder}/windows.yaml",
    "repeated key": "--config {folder}/twice.yaml",
    "docker": f'docker run image bash -c "sglang serve {LLAMA} {EAGLE3} {TREE}'
    ' --attention-backend fa3"',
    "mounted": "docker run -v {folder}:/models image sglang serve /models/mistral",
    "gpt-oss": "sglang serve openai/gpt-oss-120b --tp 8 --attention-backend fa3",
    "gpt-oss tree": f"sglang serve openai/gpt-oss-120b --tp 8 {EAGLE3} {TREE}",
    "tree": f"{LLAMA} {EAGLE3} {TREE}",
    "dp llama": f"{LLAMA} {EAGLE3} {CHAIN} --tp 2 --attn-dp-size 2",
    "eager": f"{LLAMA} --disable-decode-cuda-graph",
    "dp": "--model deepseek-ai/DeepSeek-V3 --tp 8 --attn-dp-size 8",
    "switches": f"--model deepseek-ai/DeepSeek-V3 --tp 8 --attn-dp-size 8 {MTP} "
    "--disable-cuda-graph-padding",
    "235b": "--model-path Qwen/Qwen3-235B-A22B --tp 4",
    "sparse": f"--model-path deepseek-ai/DeepSeek-V3.2 --tp 8 {MTP}",
    "host cache": f"{LLAMA} {EAGLE3} {CHAIN} --enable-hierarchical-cache",
    "prefill pipeline": f"--model deepseek-ai/DeepSeek-V3 {MTP} --pp-size 2"
    " --disaggregation-mode prefill",
    "deep prefill pipeline": f"--model deepseek-ai/DeepSeek-V3 {MTP} --pp-size 2"
    " --disaggregation-mode prefill --pp-async-batch-depth 1",
    "decode cache": f"{LLAMA} {EAGLE3} {CHAIN} --disaggregation-mode decode"
    " --disaggregation-decode-enable-radix-cache",
    "sparse host cache": f"--model-path deepseek-ai/DeepSeek-V3.2 --tp 8 {MTP}"
    " --enable-hierarchical-cache",
    "hybrid": f"--model-path Qwen/Qwen3-Next-80B-A3B-Instruct --tp 4 "
    f"--speculative-algo NEXTN {CHAIN}",
    "layered": f"--model-path XiaomiMiMo/MiMo-V2-Flash --tp 8 --enable-multi-layer-eagle {MTP}",
    "assistant": f"--model google/gemma-4-31B-it --tp 2 {NEXTN} google/gemma-4-31B-it-assistant",
    "unknown assistant": f"{LLAMA} {NEXTN} org/llama-assistant",
    "ngram": f"{LLAMA} --speculative-algorithm NGRAM --speculative-num-draft-tokens 6",
    "fp8": f"{LLAMA} --tp 8 --kv-cache-dtype fp8_e4m3",
    "fp8 on fa4": "--model google/gemma-2-9b --tp 8 --kv-cache-dtype fp8_e4m3 "
    "--attention-backend fa4",
    "two backends": f"{LLAMA} --attention-backend fa3 --decode-attention-backend trtllm_mha",
    "beyond cases": f"SGLANG_FLASHINFER_USE_PAGED=1 sglang serve {LLAMA} "
    "--enable-hierarchical-cache",
    "adapters": f"{LLAMA} --tp 2 {NGRAM} --enable-lora --max-lora-rank 8 --lora-target-modules all",
    "unplayed": f"SGLANG_SIMULATE_ACC_LEN=2 SGLANG_RETRACT_DECODE_STEPS=5 sglang serve {LLAMA}"
    f" {NGRAM} --sampling-backend pytorch --speculative-accept-threshold-acc 0.5",
    "harmless": f"SGLANG_LOG_MS=1 SGLANG_MY_OWN=1 sglang serve {LLAMA} {NGRAM} --host 0.0.0.0"
    " --port 1 --log-level info --enable-metrics --tool-call-parser llama3 --api-key k"
    " --mem-fraction-static 0.8 --cuda-graph-max-bs-decode 8 --max-running-requests 8",
    "dropped flag": "--model deepseek-ai/DeepSeek-V3 --tp 8 --dp 8 --enable-dp-attention",
    "not exported": f"SGLANG_SIMULATE_ACC_LEN=2\nsglang serve {LLAMA}",
    "lost adapter": f"sglang serve {LLAMA} | tee log --enable-lora",
    "typo": f"{LLAMA} --speculative-algoritm EAGLE",
    "lost flag": f"sglang serve {LLAMA} | tee log {MTP}",
    "a client's flags": f"pip install --pre --index-url x y; docker run --init image"
    f" sglang serve {LLAMA} & bench --model a",
    "lost variable": f"srun --export=SGLANG_RAGGED_VERIFY_MODE=compact sglang serve {LLAMA}",
    "misspelt variable": f"SGLANG_RAGED_VERIFY_MODE=compact sglang serve {LLAMA}",
    "repeated override": f"""{LLAMA} --json-model-override-args '{{{{"a": 1, "a": 2}}}}' """,
    "bad value": f"{LLAMA} --kv-cache-dtype fp8_e3m4",
    "bad pair": f"{LLAMA} {EAGLE3} {TREE} --attention-backend trtllm_mha",
    "half the sizes": f"{LLAMA} {EAGLE3} {STEPS} --speculative-eagle-topk 4",
    "odd ranks": f"{LLAMA} --tp 3",
    "unknown model": "--model-path org/never-heard-of-it",
    "remote code": "--model-path {folder}/remote --trust-remote-code",
}
ON_BLACKWELL = {
    "llama": f"{LLAMA} {EAGLE3} {CHAIN}",
    "mla": f"--model deepseek-ai/DeepSeek-V3 --tp 8 {MTP}",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployments")
    (folder / "server.yaml").write_text(SERVER)
    (folder / "windows.yaml").write_text(SERVER, "utf-16", newline="\r\n")
    (folder / "twice.yaml").write_text(SERVER + "page-size: 1\n")
    for name, config in {"mistral": MISTRAL, "remote": REMOTE}.items():
        (folder / name).mkdir()
        (folder / name / "config.json").write_text(json.dumps(config))
    (folder / "remote/own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')\n")
    return folder


def resolved(questions, architecture):
    with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1", HF_HUB_CACHE=os.devnull):
        answers = resolve_all(list(questions.values()), Target(), architecture)
    return dict(zip(questions, answers, strict=True))


@pytest.fixture(scope="module")
def served(folder):
    launches = {name: find_launch(c.format(folder=folder), {}) for name, c in COMMANDS.items()}
    questions = {name: Question(launch=launch) for name, launch in launches.items()}
    questions |= {f"preset {name}": Question(preset=name) for name in configs.presets()}
    questions["mistral"] = Question(model_config=str(folder / "mistral/config.json"))
    return resolved(questions, Architecture.HOPPER)


@functools.cache
def engine(gpu_class="hopper"):
    return Engine(Target(device="cpu", gpu_class=gpu_class))


def campaign_of(deployment, gpu_class="hopper", **options):
    search = Search(**options).around(parts_of(deployment), [])
    return Campaign(engine(gpu_class), search)


def named(served, name):
    gaps = unmodelled(served[name], find_launch(COMMANDS[name], {}))
    return sorted(gap.split()[0].rstrip(",") for gap in gaps)


def cases_of(deployment, **options):
    return [job.case for job in campaign_of(deployment, **options).jobs()]


@pytest.mark.parametrize(
    ("name", "page"), [("config", 4), ("config from Windows", 4), ("docker", 1)]
)
@pytest.mark.slow
def test_speculation_is_found_wherever_its_flags_are(served, name, page):
    jobs = list(campaign_of(served[name]).jobs())
    assert {job.backend for job in jobs} == {"fa3"}
    sizes = {(c.topk, c.steps, c.draft_tokens, c.page_size) for c in (job.case for job in jobs)}
    assert sizes == {(4, 3, 8, page)}
    assert {job.case.algorithm for job in jobs if job.case.is_history} == {"eagle3"}


def test_layers_are_those_of_sglangs_class(served):
    full, window = served["gpt-oss"].target.layers
    assert (full, window.window) == (Layer(8, 1, 64, 64, sinks=True), 127)
    assert {
        (c.q_heads, c.window, c.sinks) for c in cases_of(served["gpt-oss"]) if not c.few_marks
    } == {(8, 127, True)}
    assert served["dp"].target.layers == (Layer(128, 1, 576, 512),)
    assert served["mistral"].target.layers == (Layer(32, 8, 128, 128),)
    assert served["mounted"].target == served["mistral"].target


def test_a_stand_in_is_named(served):
    assert served["235b"].target.layers == (Layer(16, 1, 128, 128),)
    assert "the preset qwen3-235b" in served["235b"].notes[0]
    assert "stands in for org/draft" in served["docker"].notes[1]
    assert served["mounted"].notes == ()


@pytest.mark.slow
def test_the_servers_own_choices_are_followed(served):
    assert {case.execution for case in cases_of(served["eager"])} == {"eager"}
    sparse = list(campaign_of(served["sparse"]).jobs())
    assert {(j.backend, j.case.page_size, bool(j.case.index_topk)) for j in sparse} == {
        ("dsa", 64, True)
    }
    with_state = {case.mode for case in cases_of(served["hybrid"]) if case.state == "gdn"}
    assert with_state == {Mode.EXTEND, Mode.TARGET_VERIFY, Mode.LOOP}
    assert algorithm_of(served["layered"]).name == "multi_layer"
    assert speculation_of(served["ngram"]) == {"topk": 10, "steps": 5, "draft_tokens": 6}
    assert served["two backends"].target.backend == "fa3+trtllm_mha"
    assert served["two backends"].flags["page_size"] == 64


def test_each_kind_of_layer_and_the_draft_get_their_own_cases(served):
    cases = [c for c in cases_of(served["layered"]) if not (c.is_history or c.few_marks)]
    shapes = {(c.mode.record.on_draft, c.window, c.sinks, c.head_dim, c.value_dim) for c in cases}
    assert shapes == {
        (False, 0, False, 192, 128),
        *((d, 128, True, 192, 128) for d in (False, True)),
    }


@pytest.mark.parametrize("name", ["docker", "gpt-oss tree", "sparse", "hybrid", "layered", "ngram"])
def test_a_usual_deployment_leaves_nothing_untested(served, name):
    assert named(served, name) == []
    assert ranks_of(served[name])["attn_tp"] == 1 + ("--tp" in COMMANDS[name])
    assert campaign_of(served[name]).untested() == []


def test_flags_and_variables_are_named_unless_played_or_harmless(served):
    lora = ["--enable-lora", "--lora-target-modules", "--max-lora-rank"]
    assert named(served, "adapters") == lora
    assert named(served, "unplayed") == [
        *("--sampling-backend", "--speculative-accept-threshold-acc"),
        *("SGLANG_RETRACT_DECODE_STEPS", "SGLANG_SIMULATE_ACC_LEN"),
    ]
    assert named(served, "harmless") == []


@pytest.mark.parametrize("flag", ["enable_something_new", "speculative_log_interval"])
def test_a_new_flag_is_named(served, flag):
    (gap,) = unmodelled(replace(served["harmless"], given=(flag,)), Launch())
    assert gap.startswith("--" + flag.replace("_", "-"))


def test_dp_attention_is_named_where_the_class_lacks_it(served):
    gap = "DP attention, which SGLang's class for llama3 does not have"
    assert gap in own_classes.of_deployment(served["dp llama"])
    assert gap not in own_classes.of_deployment(served["tree"])


def test_what_no_case_has_is_listed(served):
    assert unmodelled(served["beyond cases"], find_launch(COMMANDS["beyond cases"], {})) == [
        "--enable-hierarchical-cache, which no case has",
        "SGLANG_FLASHINFER_USE_PAGED, which no case has",
    ]
    refused = campaign_of(served["gpt-oss"], backends=("fa3", "flashinfer")).untested()
    assert refused
    assert all("flashinfer" in gap and "sinks" in gap for gap in refused)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "played"), [("host cache", True), ("sparse host cache", False)])
def test_the_host_caches_default_copies_are_played_or_named(served, name, played):
    cases = cases_of(served[name], modes=(Mode.LOOP,), cases=10)
    assert {"kernel_copies" in case.switches for case in cases if case.hicache} == {played}
    gaps = unmodelled(served[name], find_launch(COMMANDS[name], {}))
    assert any("kernel copies" in gap for gap in gaps) != played


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "switch"), [("prefill pipeline", "prefill_pp"), ("decode cache", "decode_cache")]
)
def test_the_options_of_a_prefill_or_decode_server_are_played(served, name, switch):
    cases = cases_of(served[name], modes=(Mode.LOOP,), cases=30)
    assert any(switch in case.switches for case in cases)
    gaps = unmodelled(served[name], find_launch(COMMANDS[name], {}))
    assert not [gap for gap in gaps if "--pp-size" in gap or "--disaggregation" in gap]


@pytest.mark.slow
def test_an_option_that_no_history_of_two_servers_has_is_named(served):
    name = "deep prefill pipeline"
    gaps = unmodelled(served[name], find_launch(COMMANDS[name], {}))
    assert "--pp-async-batch-depth, which no case has" in gaps


@pytest.mark.slow
def test_histories_have_the_servers_switches_and_no_others(served):
    def drawn(where=""):
        cases = cases_of(served["switches"], modes=(Mode.LOOP,), where=where, cases=40)
        return [set(case.switches) for case in cases]

    own = drawn()
    assert {"no_graph_padding"} == set.intersection(*own)
    free = {"no_graph_padding", "shared_head", "prompt_logprobs", "second_rank", "every_graph"}
    free.add("memory_budget")  # Every server sizes its pools from one.
    assert {"shared_head"} <= set.union(*own) <= free
    assert set.union(*drawn("switches=0")) == set()


def test_blackwells_defaults_have_cases():
    questions = {name: Question(launch=find_launch(c, {})) for name, c in ON_BLACKWELL.items()}
    answers = resolved(questions, Architecture.BLACKWELL)
    for name, backend in {"llama": "trtllm_mha", "mla": "trtllm_mla"}.items():
        campaign = campaign_of(answers[name], "blackwell")
        assert campaign.untested() == []
        assert {Mode.TARGET_VERIFY, Mode.DRAFT_DECODE, Mode.LOOP} < {*campaign.asked[backend]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("repeated key", "duplicate key page-size"),
        ("typo", "unrecognized arguments: --speculative-algoritm"),
        ("lost flag", "has --speculative-algorithm outside the server's command"),
        ("lost variable", "cannot tell whether the server gets SGLANG_RAGGED_VERIFY_MODE"),
        ("not exported", "cannot tell whether the server gets SGLANG_SIMULATE_ACC_LEN"),
        ("lost adapter", "has --enable-lora outside the server's command"),
        ("dropped flag", "--enable-dp-attention was removed"),
        ("dropped flag", f"--sglang {OLDER_RELEASE}"),
        ("misspelt variable", "did you mean SGLANG_RAGGED_VERIFY_MODE"),
        ("repeated override", "duplicate key a"),
        ("bad value", "invalid choice: 'fp8_e3m4'"),
        ("bad pair", "only supports topk = 1"),
        ("half the sizes", "leaves --speculative-num-draft-tokens unset"),
        ("odd ranks", "SGLang"),
        ("unknown model", "cannot read the config of org/never-heard-of-it"),
        ("unknown assistant", "cannot read the config of the draft org/llama-assistant"),
        ("remote code", "pass --trust-remote-code to specdiff itself"),
    ],
)
def test_a_refusal_names_the_cause(served, folder, name, message):
    assert isinstance(served[name], Rejected)
    assert message in served[name].reason
    assert not (folder / "ran").exists()


def test_other_commands_may_have_flags(served):
    assert served["a client's flags"].target == served["eager"].target


def test_a_deployment_without_parts_is_refused():
    with pytest.raises(UsageError, match="no part of this deployment can be tested: its layers"):
        Search().around([], ["its layers"])


def test_a_variable_loads_no_code():
    launch = find_launch(f"SGLANG_EXTERNAL_MODEL_PACKAGE=theirs sglang serve {LLAMA}", {})
    with pytest.raises(UsageError, match="load code from elsewhere"):
        resolve_all([Question(launch=launch)], Target(), Architecture.HOPPER)


def test_a_hub_id_is_read_through_huggingface_hub(tmp_path):
    def download(repository, name, revision):
        assert (repository, revision) == ("org/model", "v2")
        return str(tmp_path / name)

    with mock.patch("huggingface_hub.hf_hub_download", download):
        assert configs.folder_of("org/model", "v2", {}) == tmp_path


@pytest.mark.parametrize("name", configs.presets())
@pytest.mark.slow
def test_every_preset_yields_cases_and_stands_in_for_its_model(served, name):
    assert configs.preset_for(configs.presets()[name].model) == name
    search = Search(modes=(Mode.TARGET_VERIFY,), cases=2)
    search = search.around(model_parts(served[f"preset {name}"].target), [])
    assert len(list(itertools.islice(Campaign(engine(), search).jobs(), 2))) == 2


@pytest.mark.parametrize(
    "name",
    ["Qwen/Qwen3-VL-8B", "deepseek-ai/DeepSeek-V4", "zai-org/GLM-5.3", "zai-org/GLM-4.7-Flash"],
)
def test_no_preset_stands_in_for_another_family(name):
    assert configs.preset_for(name) is None


def test_an_assistant_is_never_taken_for_an_mtp_draft(served):
    gemma = served["assistant"]
    assert gemma.draft.name == "Gemma4AssistantForCausalLM"
    assert "algorithm=frozen_kv_mtp" in parts_of(gemma)[-1].where


def test_explicit_options_take_precedence(served):
    options = {"backends": ("fa4",), "modes": (Mode.TARGET_VERIFY, Mode.IDLE), "where": "topk=2"}
    jobs = list(campaign_of(served["docker"], **options).jobs())
    assert {(job.backend, job.case.topk, job.case.steps) for job in jobs} == {("fa4", 2, 3)}
    assert {job.case.mode for job in jobs} == {Mode.TARGET_VERIFY, Mode.IDLE}


@pytest.mark.slow
def test_each_issue_it_is_exposed_to_has_a_way_out(served):
    def exposure(name, untested=(), **options):
        search = Search(**options).around(parts_of(served[name]), [])
        jobs = list(Campaign(engine(), search).jobs())
        return "\n".join(describe_exposure(engine(), jobs, search, untested))

    after = exposure("gpt-oss tree").partition("tree-sink-counted-twice: ")[2]
    assert after.splitlines()[1].strip() == "avoided by --speculative-eagle-topk 1"
    assert exposure("eager") == "exposed to no known issues"
    for part in ({"untested": ["LoRA"]}, {"modes": (Mode.DECODE,)}, {"backends": ("triton",)}):
        assert "exposed to no" not in exposure("eager", **part)
    assert exposure("gpt-oss tree", ["TP"]).startswith("exposed to at least ")
    assert "draft" not in exposure("ngram")
    for name in ("fp8 on fa4", "fp8", "hybrid"):
        assert ("fa4-single-descale-stride" in exposure(name)) == (name == "fp8 on fa4")


@pytest.mark.slow
def test_the_context_limit_is_reached_and_judged(served, tmp_path):
    at_limit = [case for case in cases_of(served["hybrid"]) if case.few_marks]
    assert {case.requests[0].prefix for case in at_limit} == {262_144 - 2}
    (patch := tmp_path / "short.yaml").write_text(
        "patches:\n  - target: sglang.srt.layers.attention.flashattention_backend"
        ".FlashAttentionBackend.forward_decode\n"
        "    preamble: table = self.forward_metadata.page_table; table[:, -2] = table[:, 0]\n"
        "    edits: []\n"
    )
    case = Case(Mode.DECODE, (Request((1 << 20) - 3),), context_len=1 << 20, few_marks=True)
    with Engine(Target(device="cpu"), ["fa3"]) as right:
        assert right.check("fa3", case).verdict == "pass"
        assert right.variant(patches=(str(patch),)).check("fa3", case).oracle == "visibility"


def test_a_trees_default_backend_is_emulated_at_its_limit(served):
    at_limit = [job for job in campaign_of(served["tree"]).jobs() if job.case.few_marks]
    assert {job.backend for job in at_limit} == {"flashinfer"}
    assert not any(beyond_emulation(job.backend, job.case) for job in at_limit)


@pytest.mark.slow
def test_a_run_says_what_it_did_not_test(cli):
    command = f"sglang serve {LLAMA} --tp 8 --enable-hierarchical-cache"
    done = cli("run", "--server-args", command, "--cases", 4, "--out", "out", HF_HUB_OFFLINE="1")
    assert done.returncode == 5, done.stderr
    assert "4 query and 1 KV heads of 128" in done.stdout
    assert "not tested: --enable-hierarchical-cache" in done.stdout
    assert "not tested: --tp-size 8" in done.stdout
    assert done.stdout.endswith("unknown, since not all of the deployment was looked at\n")
    assert {result["verdict"] for result in cli.results()} == {"pass"}
    assert "specdiff not tested" in cli("report", "out").stdout


def test_no_other_release_stands_in(tmp_path):
    question = Question(launch=find_launch(COMMANDS["dropped flag"], {}))
    with pytest.raises(UsageError, match=f"was removed.*--sglang {OLDER_RELEASE}"):
        search_around(question, Search(), Target(device="cpu"))
    too_old = SGLangSource(tmp_path, "0.5.13")
    with (
        mock.patch("specdiff.harness.search.resolving.find_sglang", return_value=too_old),
        pytest.raises(UsageError, match=f"0.5.13 is too old.*--sglang {OLDER_RELEASE}"),
    ):
        search_around(question, Search(), Target(device="cpu"))


def test_a_part_is_not_tested_by_another_parts_cases(served):
    campaign = campaign_of(served["hybrid"])
    for job in campaign.jobs():
        outcome = (
            Outcome("unsupported", message="too long") if job.case.few_marks else Outcome("pass")
        )
        campaign.count(engine().judge(job, outcome))
    assert campaign.untested(ran=True) == [
        "target's context limit, fa3 target_verify: too long",
        "draft's context limit, fa3 draft_decode: too long",
        "draft's context limit, fa3 draft_extend_v2: too long",
    ]
