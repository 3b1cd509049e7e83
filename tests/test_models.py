"""The records, the rule and the oracles of histories on real classes, without running SGLang."""

import itertools
import json
import re
from collections import Counter

import msgspec
import pytest
import torch

from specdiff.cases import Case, Mode, Request
from specdiff.cases.errors import UsageError
from specdiff.cases.families import problem, simpler
from specdiff.cases.models.configs import as_toys, draft_config, target_config
from specdiff.cases.models.histories import PAIRS
from specdiff.cases.models.records import DRAFTS, NOT_PLAYED, TARGETS, module_of
from specdiff.cases.models.tiny import END_TOKEN, MASK_TOKEN, VOCAB_SIZE, text_of, tiny
from specdiff.cases.serving import own_classes
from specdiff.cases.serving.configs import presets
from specdiff.cases.serving.parts import Part
from specdiff.cases.where import Where
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.environment.model_classes import entry_classes
from specdiff.harness.environment.sglang_source import find_sglang
from specdiff.harness.faults import Violation
from specdiff.harness.lane import Architecture
from specdiff.harness.oracles.model.agreement import control
from specdiff.harness.oracles.model.errors import draft_errors, error
from specdiff.harness.oracles.model.played import accepted_path
from specdiff.harness.oracles.model.script import REGEXES, ModelScript, likely_after
from specdiff.harness.search.plan import Models, Plan
from specdiff.harness.studies.changes.families import families_running
from specdiff.harness.trace.events import Answered, Computed, DraftCall
from specdiff.reference.choosing import alternating
from specdiff.reports.options import Search

CASE = Case(Mode.MODEL, (Request(4, limit=8),), topk=1, steps=3, draft_tokens=4).replace(
    model="llama3", draft="llama_eagle", context_len=32, pool=64
)
OF_A_DRAFT = re.compile("eagle|mtp|nextn|dflash|dspark|assistant|draft")


@pytest.fixture(scope="module")
def root():
    return find_sglang(None).root


def drawn(where, count):
    plan = Plan(find_backend("default"), Architecture.HOPPER, [Mode.MODEL], Where.parse(where), 0)
    return list(itertools.islice(plan.rest(), count))


def rows(seed, count=1):
    return torch.randn(count, 64, generator=torch.Generator().manual_seed(seed)).tolist()


def test_each_draft_module_is_played_or_has_a_reason(root):
    classes = entry_classes(root)
    modules = {module for module in classes.values() if OF_A_DRAFT.search(module)}
    played = {module_of(draft) for _, draft in PAIRS} & set(classes.values())
    assert modules - played == set(NOT_PLAYED)
    assert len(modules & played) >= 25
    assert {draft for _, draft in PAIRS} == set(DRAFTS)


def test_the_rule_keeps_each_kind_of_layer_and_the_drafts_entries():
    kinds = ["window"] * 5 + ["full"]
    config = {
        "num_hidden_layers": 60,
        "hidden_size": 8192,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "head_dim": 192,
        "layer_types": kinds * 10 + ["draft"],
        "n_routed_experts": 256,
        "num_experts_per_tok": 8,
        "n_shared_experts": None,
        "eos_token_id": [151_000, 151_001],
        "image_token_id": 151_002,
        "quantization_config": {"quant_method": "fp8"},
    }
    small = tiny(config, 2)
    assert small["layer_types"] == [*kinds, "draft"]
    assert (small["num_hidden_layers"], small["head_dim"], small["num_experts_per_tok"]) == (
        6,
        192,
        8,
    )
    assert (small["num_attention_heads"], small["num_key_value_heads"]) == (4, 2)
    assert (small["eos_token_id"], small["image_token_id"]) == (END_TOKEN, MASK_TOKEN)
    assert small["n_shared_experts"] is None
    assert "quantization_config" not in small
    assert tiny(small, 2) == small


def test_a_head_keeps_the_size_that_a_config_only_implies():
    small = tiny({"hidden_size": 2560, "num_attention_heads": 32, "num_hidden_layers": 8}, 2)
    assert small["hidden_size"] // small["num_attention_heads"] == 80


@pytest.mark.parametrize("preset", presets())
def test_each_preset_can_be_played(preset):
    part = own_classes.of_preset(preset)
    model = Where.parse(part.where).clauses[0].value
    draft = TARGETS[model].drafts[0]
    case = CASE.replace(model=model, draft=draft, algorithm=DRAFTS[draft].algorithm)
    assert (
        text_of(target_config(case.replace(model_config=part.model_config)))["vocab_size"]
        == VOCAB_SIZE
    )


@pytest.mark.parametrize(
    "config", [{"model_type": "llama"}, {"architectures": ["X"], "num_hidden_layers": "many"}]
)
def test_a_config_that_cannot_be_made_tiny_is_refused(config):
    with pytest.raises(UsageError, match="config"):
        own_classes.of_config(config)


def test_a_users_draft_is_fitted_to_the_tiny_target():
    own = {"architectures": ["DFlashDraftModel"], "hidden_size": 4096, "num_hidden_layers": 5}
    own["dflash_config"] = {"target_layer_ids": [1, 9, 17], "conv_kernel_size": 2}
    case = CASE.replace(draft="dflash", algorithm="dflash", draft_config=json.dumps(own))
    draft, target = draft_config(case), target_config(case)
    assert draft["hidden_size"] == target["hidden_size"]
    assert max(draft["dflash_config"]["target_layer_ids"]) < target["num_hidden_layers"] - 1
    assert draft["dflash_config"]["conv_kernel_size"] == 2


def test_drawn_and_shrunk_histories_keep_their_pair():
    cases = drawn("", 200)
    assert len({(case.model, case.draft) for case in cases}) > len(PAIRS) * 0.8
    for case in cases[:20]:
        assert not problem(case)
        assert {(c.model, c.draft) for c in simpler(case)} == {(case.model, case.draft)}


def test_a_toys_field_is_refused_on_a_real_model_and_the_reverse():
    assert not problem(CASE)
    assert "window" in problem(CASE.replace(window=4))
    assert "only model" in problem(CASE.replace(mode=Mode.LOOP))
    assert "has no option" in problem(CASE.replace(draft_option="fc_norm"))
    assert "JSON" in problem(CASE.replace(model_config="{"))
    for config in ("{}", json.dumps(presets()["llama3"].config)):
        assert "made tiny" in problem(CASE.replace(model_config=config))


def test_known_issues_see_a_real_models_layers():
    toys = as_toys(CASE.replace(model="gpt-oss", draft="llama_eagle3", algorithm="eagle3"))
    assert (toys.mode, toys.window, toys.sinks, toys.swa_pool) == (Mode.LOOP, 7, True, True)


def test_scripted_drafts_are_right_for_every_length():
    script, lengths = ModelScript(CASE), Counter()
    for position in range(60):
        tokens = script.drafts(0, position, [5, 0, 0, 0], [-1, 0, 1, 2])
        lengths[sum(b == likely_after(a) for a, b in itertools.pairwise(tokens))] += 1
    assert set(lengths) == {0, 1, 2, 3}


def test_the_grammars_regex_is_its_reference():
    for first, regex in enumerate(REGEXES):
        for pair in itertools.product(range(30), repeat=2):
            allowed = all(alternating(first, pair[:at], 30)[pair[at]] for at in range(2))
            assert bool(re.fullmatch(regex, "<{}><{}>x".format(*pair))) == allowed


def test_the_accepted_path_may_pass_through_the_second_of_two_alike_nodes():
    assert accepted_path([9, 4, 4, 7], [-1, 0, 0, 2], [4, 7, 1]) == [0, 2, 3]


def test_an_error_ignores_a_shift_and_is_infinite_for_nan():
    (row,) = rows(0)
    assert error([value + 3 for value in row], row) < 1e-6
    assert error([float("nan"), *row[1:]], row) == float("inf")


def test_drafts_are_compared_until_their_tokens_differ():
    first = DraftCall(1, "prefill", [], rows(0), [])
    extend = DraftCall(1, "extend", [], [*rows(1), *rows(0)], [])
    step = DraftCall(1, "step", [3], rows(2), [])
    wrong = step._replace(logits=rows(3))
    assert [round(size) for _, size in draft_errors([extend, wrong], [first, step])] == [0, 1]
    tied = [[9.0, 9.0, *rows(0)[0]]]
    other = [first._replace(logits=tied), wrong._replace(tokens=[4])]
    assert list(draft_errors(other, [first._replace(logits=tied), step])) == [("prefill", 0)]


def test_other_tokens_need_a_near_tie():
    first = DraftCall(1, "prefill", [], [[9.0, *rows(0)[0]]], [])
    step = DraftCall(1, "step", [3], rows(2), [])
    other = step._replace(tokens=[4])
    assert list(draft_errors([first, other], [first, step]))[-1] == ("tokens", float("inf"))
    assert list(draft_errors([other], [step])) == [("tokens", float("inf"))]


@pytest.mark.parametrize(
    "where", ["model=gigachat-3.5", "draft=llama_eagle,topk>1,execution=eager"]
)
def test_each_pair_must_show_a_lost_key_whatever_else_is_asked(where):
    plan = Plan(find_backend("default"), Architecture.HOPPER, [Mode.MODEL], Where.parse(where), 0)
    assert "lost_key" in next(plan.opening()).switches


def test_a_users_config_gets_no_option_and_no_other_familys_head():
    part = own_classes.of_preset("llama3-70b")
    models = Models(configs=(part.model_config, ""))
    backend, hopper = find_backend("default"), Architecture.HOPPER
    plan = Plan(backend, hopper, [Mode.MODEL], Where.parse(part.where), 0, models=models)
    assert {case.model_option for case in plan.covering} == {"none"}
    foreign = Where.parse(f"{part.where},draft=deepseek_nextn")
    assert not Plan(backend, hopper, [Mode.MODEL], foreign, 0, models=models).modes


def test_a_deployment_with_no_real_classes_to_play_is_refused():
    with pytest.raises(UsageError, match="only with speculation"):
        Search(modes=(Mode.MODEL,)).around([Part("layers", "", "fa3", (Mode.DECODE,))], [])


def test_a_control_that_is_not_finite_bounds_nothing():
    def plain(question):
        return Answered(question.prompt, "", [[float("nan")] * 4], [], [Computed(0, [], [])])

    with pytest.raises(Violation, match="not finite"):
        control(plain, [1])


@pytest.mark.parametrize(
    ("file", "family"),
    [
        ("srt/models/llama_eagle3.py", "draft=llama_eagle3"),
        ("srt/models/qwen3_next.py", "model=qwen3-next"),
        ("srt/models/deepseek_common/deepseek_weight_loader.py", "draft=deepseek_nextn"),
        ("srt/layers/attention/deepseek_v4_backend.py", "model=deepseek-v4"),
        ("srt/layers/attention/qwen_sparse_attn_backend.py", "model=qwen4"),
    ],
)
def test_a_changed_file_leads_to_its_families(root, file, family):
    assert (root / "sglang" / file).exists()
    assert family in families_running([f"{root}/sglang/{file}"], root)


def test_a_case_that_spells_out_its_toys_is_the_same_case():
    short = {"mode": "loop", "requests": [{"prefix": 1}]}
    long = short | {"model": "toy", "draft": "toy", "model_option": "none", "draft_option": "none"}
    one, other = (msgspec.json.decode(json.dumps(case), type=Case) for case in (short, long))
    assert one.id == other.id
