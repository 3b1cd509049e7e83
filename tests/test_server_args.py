import itertools
import json

import pytest

from specdiff.cases import Mode, UsageError
from specdiff.cases.models import presets
from specdiff.cases.server_args import read_deployment
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.builtin import FA3
from specdiff.harness.search.plan import Plan
from specdiff.reports.options import Search

PLAIN = (
    "python -m sglang.launch_server --model-path meta-llama/Llama-3.1-8B-Instruct --tp-size 4"
    " --attention-backend fa3 --page-size 2 --speculative-algorithm EAGLE3"
    " --speculative-eagle-topk 8 --speculative-num-steps 5 --speculative-num-draft-tokens 32"
)


def conditions(command, preset=None, config=None):
    return {c.field: c.value for c in read_deployment(command, preset, config).where.clauses}


def test_a_command_becomes_conditions():
    assert read_deployment(PLAIN, None, None).backends == ("fa3",)
    assert conditions(PLAIN).items() >= {
        *{"topk": 8, "steps": 5, "draft_tokens": 32, "page_size": 2}.items(),
        *{"q_heads": 8, "kv_heads": 2, "head_dim": 128, "window": 0, "kv_dtype": "auto"}.items(),
    }


@pytest.mark.parametrize(
    "pasted",
    [
        PLAIN.replace(" --", " \\\n    --"),
        PLAIN.replace(" --", " \\ \r\n\t--"),
        PLAIN.replace(" --", " \\ --"),
        PLAIN.replace("--page-size 2", "--page-size=2").replace("--tp-size", "--tp"),
        "CUDA_VISIBLE_DEVICES=0,1 K=8 " + PLAIN.replace("topk 8", "topk ${K}"),
        f"# the one that crashes\n$ nohup {PLAIN} > log 2>&1 &",
        PLAIN + """ --trust-remote-code --json-model-override-args '{"a": 1}' --port $PORT""",
        PLAIN.replace("python -m sglang.launch_server --model-path", "sglang serve --model"),
    ],
)
def test_it_reads_the_same_however_it_was_pasted(pasted):
    assert read_deployment(pasted, None, None) == read_deployment(PLAIN, None, None)


@pytest.mark.parametrize(("modes", "algorithm"), [((), "eagle"), ((Mode.LOOP,), "eagle3")])
def test_no_other_algorithm_is_drawn(modes, algorithm):
    search = Search(modes=modes).around(read_deployment(PLAIN, None, None))
    plan = Plan(FA3, Architecture.HOPPER, list(search.modes), Where.parse(search.where), 0)
    assert {case.algorithm for case in itertools.islice(plan.rest(), 60)} == {algorithm}


def test_the_servers_own_adjustments_are_followed():
    command = PLAIN.replace("topk 8", "topk 1") + " --decode-attention-backend trtllm_mha"
    assert read_deployment(command, None, None).backends == ("fa3+trtllm_mha",)
    assert conditions(command)["page_size"] == 64
    assert "draft_tokens" not in conditions(command)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "has no --flags"),
        (PLAIN + " --served-model-name 'x", "check its quotes"),
        (PLAIN.replace("size 2", "size $PAGE"), "write the number out"),
        (PLAIN.replace("EAGLE3", "NGRAM"), "NGRAM drafting is not covered"),
        (PLAIN.replace("size 4", "size 3"), "do not divide"),
        (PLAIN + " --kv-cache-dtype fp8_e3m4", "unknown kv_dtype"),
        (PLAIN + " --kv-cache-dtype mxfp8", "specdiff does not test"),
        (PLAIN + " --kv-cache-dtype nvfp4", "specdiff does not test"),
    ],
)
def test_bad_commands_name_the_cause(command, message):
    with pytest.raises(UsageError, match=message):
        read_deployment(command, None, None)


def test_a_config_file_overrides_the_name(tmp_path):
    text = {"num_attention_heads": 16, "hidden_size": 1024, "sliding_window": 512}
    text |= {"layer_types": ["sliding_attention", "full_attention"], "torch_dtype": "float16"}
    (tmp_path / "config.json").write_text(json.dumps({"text_config": text}))
    assert conditions(PLAIN, config=tmp_path / "config.json").items() >= {
        *{"q_heads": 4, "kv_heads": 4, "head_dim": 64, "dtype": "float16"}.items(),
        *{"window": 511, "full_layers": 1}.items(),
    }


def test_explicit_options_take_precedence():
    search = Search(backends=("fa4",), where="topk<4").around(read_deployment(PLAIN, None, None))
    assert search.backends == ("fa4",)
    assert [clause for clause in search.where.split(",") if "topk" in clause] == ["topk<4"]


def test_histories_keep_a_deployments_speculation():
    deployment = read_deployment(PLAIN, None, None)
    where = Where.parse(Search(modes=(Mode.LOOP,)).around(deployment).where)
    history = next(iter(Plan(FA3, Architecture.HOPPER, [Mode.LOOP], where, 0)))
    assert f"topk={history.topk}," in str(deployment.where)
    assert f"steps={history.steps}," in str(deployment.where)


@pytest.mark.parametrize("name", presets())
def test_every_preset_yields_cases(name):
    where = read_deployment(None, name, None).where
    plan = Plan(FA3, Architecture.HOPPER, [Mode.TARGET_VERIFY], where, 0)
    assert [where.matches(case) for case in itertools.islice(plan, 3)] == [True] * 3
