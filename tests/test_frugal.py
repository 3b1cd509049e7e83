"""A frugal plan covers what a wide one does with far fewer kernels, and shards divide a search."""

import copy
import itertools
from functools import cache

import pytest

from specdiff.cases import Mode
from specdiff.cases.coverage import pairs_in
from specdiff.cases.families import problem
from specdiff.cases.where import Where
from specdiff.harness.backends.compiled import HELPERS
from specdiff.harness.lane import Lane
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Search, Target

pytestmark = [pytest.mark.xdist_group("frugal"), pytest.mark.slow]
SMALL = ("--backend", "fa3", "--mode", "decode", "--sglang", "1.0.1")
SMALL += ("--where", "seq_len<40,local=0,kv_dtype=auto,mla=0", "--cases", 12, "-n", 1)


@cache
def engine():
    return Engine(Target(device="cpu"))


@cache
def jobs(**options):
    return list(Campaign(engine(), Search(**options)).jobs())


def kernels(planned):
    hopper = engine().lane.architecture
    backends = {name: engine().backend(name) for name in engine().backends}
    planned = (job for job in planned if not job.case.has_real_models)  # None has a forecast.
    return {k for j in planned for k in backends[j.backend].kernels_to_compile(j.case, hopper)}


def covered(planned):
    """Histories' pairs are left out: each backend has a share, and a frugal one never samples."""
    pairs = {(j.backend, p) for j in planned if not j.case.is_history for p in pairs_in(j.case)}
    return pairs | {(j.backend, j.case.mode) for j in planned}


def test_the_histories_of_a_default_run_on_a_gpu_raise_no_alarm_emulated():
    """They are other cases than the CPU's, and change with the generator."""
    on_a_gpu = copy.copy(engine())
    on_a_gpu.lane = Lane("real", engine().lane.architecture)
    histories = [job for job in Campaign(on_a_gpu, Search()).jobs() if job.case.mode == Mode.LOOP]
    with Engine(Target(device="cpu"), workers=2) as emulated:
        results = list(emulated.run(histories))
    assert [(r.case, r.message) for r in results if r.failed or r.verdict == "error"] == []
    assert sum(result.verdict == "pass" for result in results) > len(histories) / 3


def test_it_covers_every_mode_and_pair_with_about_a_quarter_of_the_kernels():
    frugal, wide = jobs(plan="frugal"), jobs(plan="wide")
    assert covered(frugal) >= covered(wide)
    assert len(kernels(frugal)) < 0.28 * len(kernels(wide))


def test_its_cases_are_reachable_and_accepted():
    assert [j for j in jobs(plan="frugal") if problem(j.case) or engine().refuse(j)] == []


@pytest.mark.parametrize("where", ["head_dim=256,dtype=float16", "window>0,topk>1,kv_heads=1"])
def test_it_keeps_to_the_conditions(where):
    planned = jobs(plan="frugal", backends=("fa4",), where=where, cases=60)
    assert [Where.parse(where).matches(job.case) for job in planned] == [True] * 60


def test_seeds_start_from_other_shapes_and_a_long_search_widens():
    first = (jobs(plan="frugal", backends=("fa4",), seed=seed, cases=1)[0] for seed in range(6))
    assert len({(j.case.q_heads, j.case.kv_heads, j.case.head_dim) for j in first}) == 6
    short, long = (jobs(plan="frugal", backends=("trtllm_mha",), cases=n) for n in (200, 1200))
    assert long[:200] == short
    # Histories keep to the toys' shape, however long the search is.
    few, many = (kernels([j for j in own if not j.case.is_history]) for own in (short, long))
    assert len(many) > 1.5 * len(few)


@pytest.mark.parametrize("plan", ["frugal", "wide"])
def test_shards_divide_the_cases(plan):
    options = {"plan": plan, "cases": 60}
    shards = [jobs(**options, share=f"{index}/3") for index in (1, 2, 3)]
    assert sorted(map(repr, itertools.chain(*shards))) == sorted(map(repr, jobs(**options)))
    for one, other in itertools.combinations(shards, 2):
        assert len(one) > 20
        assert set(one).isdisjoint(other)


def test_shards_of_a_frugal_plan_seldom_compile_the_same_attention_kernel():
    shards = [jobs(plan="frugal", share=f"{index}/2") for index in (1, 2)]
    passes = ([job for job in shard if not job.case.is_history] for shard in shards)
    one, other = ({k for k in kernels(own) if k.kind not in HELPERS} for own in passes)
    assert len(one & other) < min(len(one), len(other)) / 4


def test_a_shard_with_no_kernel_of_its_own_still_gets_cases():
    where = "head_dim=128,q_heads=8,kv_heads=2,dtype=bfloat16,kv_dtype=auto,page_size=64,window=0"
    options = {"backends": ("trtllm_mha",), "modes": (Mode.DECODE,), "where": where}
    assert len(jobs(**options, plan="frugal", cases=1000, share="3/4")) > 30


def test_a_shard_with_no_case_is_clean_but_no_pass(cli):
    done = cli("run", *SMALL, "--cases", 1, "--shard", "9999/9999", "--out", "out")
    assert (done.returncode, "went to another shard" in done.stdout) == (0, True)
    assert "specdiff not tested" in cli("report", "out").stdout


def test_a_report_merges_shards_and_names_a_missing_one(cli):
    for index in (1, 2):
        done = cli("run", *SMALL, "--shard", f"{index}/2", "--out", f"all/{index}")
        assert done.returncode == 0, done.stdout
    ids = [result["case_id"] for index in (1, 2) for result in cli.results(f"all/{index}")]
    assert len(ids) == len(set(ids)) == 12
    assert "specdiff passed: 12 pass" in cli("report", "all").stdout
    alone = cli("report", "all/1").stdout
    assert "shard 2 of 2" in alone
    assert "specdiff not tested" in alone


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", "--shard", "0/2"), "write it as I/N"),
        (("run", "--plan", "frugel"), "did you mean frugal?"),
        (("compile",), "only real kernels are compiled"),
        (("benchmark", "--rows", "colt"), "did you mean cold?"),
        (("benchmark", "--against", "nowhere"), "neither a folder of specdiff nor a commit"),
    ],
)
def test_bad_options_get_one_line(cli, words, message):
    done = cli(*words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert list(cli.folder.iterdir()) == []
