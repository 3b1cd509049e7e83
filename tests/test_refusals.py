"""Only what specdiff declares, or the base does too, is a refusal. Any other is a failure."""

import itertools
import json

import pytest

from specdiff.cases import Case, Mode, Request, coverage
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.plan import Plan
from specdiff.harness.workers.messages import Job
from specdiff.reports.options import Target

pytestmark = pytest.mark.xdist_group("refusals")

HISTORY = Case(Mode.LOOP, (Request(3, limit=6),), topk=1, steps=2, draft_tokens=3, context_len=24)
HISTORY = HISTORY.replace(pool=64)
BLOCKS = HISTORY.replace(algorithm="dflash")
WORKER = "speculative.standalone_worker_v2.StandaloneWorkerV2.__init__"
FAULTS = {
    "no server": (HISTORY.replace(algorithm="standalone"), WORKER, "raise ValueError('planted')"),
    "rejected request": (
        BLOCKS,
        "speculative.dflash_utils.validate_dflash_request",
        "return 'it does not support this'",
    ),
    "aborted": (HISTORY, "managers.schedule_batch.ScheduleBatch.check_decode_mem", "return False"),
}


@pytest.fixture(scope="module")
def engine():
    with Engine(Target(device="cpu"), ["fa3"]) as engine:
        yield engine


def patched(engine, folder, target, line):
    patch = {"target": f"sglang.srt.{target}", "preamble": line, "edits": []}
    (file := folder / "patch.yaml").write_text(json.dumps({"patches": [patch]}))
    return engine.variant(patches=(str(file),))


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.slow
def test_a_new_refusal_is_a_failure(engine, tmp_path, cause):
    case, target, line = FAULTS[cause]
    result = patched(engine, tmp_path, target, line).check("fa3", case)
    assert (result.verdict, result.oracle, result.cause) == ("fail", "refusal", cause)


@pytest.mark.parametrize(
    ("settings", "flag", "value"),
    [
        ({"overlap": True}, "disable_overlap_schedule", True),
        ({}, "disable_radix_cache", True),
        ({"topk": 2}, "speculative_eagle_topk", 1),
        ({"page_size": 4}, "page_size", 1),
        ({"switches": ("float32_head",)}, "enable_fp32_lm_head", False),
    ],
)
@pytest.mark.slow
def test_a_flag_that_sglang_replaces_is_a_failure(engine, tmp_path, settings, flag, value):
    hook = "arg_groups.speculative_hook.handle_speculative_decoding"
    line = f"declare_resolution(server_args, 'planted', {flag}={value})"
    result = patched(engine, tmp_path, hook, line).check("fa3", HISTORY.replace(**settings))
    assert (result.verdict, result.cause) == ("fail", f"changed {flag}")


def test_one_that_the_base_makes_too_is_unsupported(engine, tmp_path):
    case = BLOCKS.replace(requests=(Request(3, limit=6, asks=("hidden_states",)),), overlap=True)
    job = Job("fa3", case)  # `run` skips the rule that declares it.
    assert next(engine.run([job])).verdict == "fail"
    result = next(patched(engine, tmp_path, WORKER, "_ = self").run([job]))
    assert result.verdict == "unsupported"
    assert "the base does the same" in result.message


def test_deterministic_rejection_sampling_is_not_refused_for_the_cpu(engine):
    sampling = (Request(3, limit=6, asks=("sampling",)),)
    case = HISTORY.replace(requests=sampling, rejection=True, switches=("deterministic",))
    assert engine.check("fa3", case).verdict == "pass"


@pytest.mark.parametrize("name", ["fa3", "dsa"])
@pytest.mark.slow
def test_histories_cover_the_pairs_that_chance_reaches_and_none_is_refused(engine, name):
    backend = engine.backend(name)
    plan = Plan(backend, Architecture.HOPPER, [Mode.LOOP], Where(), seed=3)
    covering, drawn = plan.covering, list(itertools.islice(plan.rest(), 400))
    assert [case for case in covering + drawn if backend.refusal(case, Architecture.HOPPER)] == []
    covered = set().union(*map(coverage.pairs_in, covering))
    paired = set(coverage.features_to_pair(Where()))
    reached = {pair for case in drawn for pair in coverage.pairs_in(case) if paired >= {*pair}}
    assert reached - covered == set()


def test_the_switches_of_two_servers_are_paired_where_two_are_asked_for():
    usual, asked = (coverage.features_to_pair(Where.parse(w)) for w in ("", "disaggregated=1"))
    assert "disaggregated=1" in usual
    assert "decode_cache=1" in set(asked) - set(usual)
