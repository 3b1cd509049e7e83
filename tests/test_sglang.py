"""What specdiff assumes of SGLang, checked against SGLang's own code in each release."""

import functools
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.families import problem
from specdiff.cases.features import FEATURES
from specdiff.cases.histories import smallest_pool
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.builtin import BUILT_IN
from specdiff.harness.backends.fitting import OWN_LIMITS, fitted, untested_on
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.environment.releases import release_of
from specdiff.harness.environment.sglang_source import (
    DEFAULT_RELEASE,
    OLDER_RELEASE,
    SGLangSource,
    find_sglang,
)
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job
from specdiff.reference.modes import PREFILL_MODES
from specdiff.reports.options import Target

pytestmark = [pytest.mark.xdist_group("sglang"), pytest.mark.slow]
each_release = pytest.mark.parametrize("release", [DEFAULT_RELEASE, OLDER_RELEASE])
each_architecture = pytest.mark.parametrize("architecture", list(Architecture))

BACKENDS = [backend.name for backend in BUILT_IN if backend.driver == SGLANG_DRIVER]
CHAIN = {"topk": 1, "steps": 2, "draft_tokens": 3}
TREE = CHAIN | {"topk": 2}
MLA = {"mla": True, "q_heads": 8, "head_dim": 576, "v_head_dim": 512}
DIFFUSION = Case(Mode.DLLM_EXTEND, (Request(0, 128),), bidirectional=True)
PASSES = (
    Case(Mode.DECODE, (Request(3),)),
    Case(Mode.EXTEND, (Request(0, 3),)),
    Case(Mode.TARGET_VERIFY, (Request(3),), **CHAIN),
)
CHANGES = (
    *({}, {"sinks": True}, {"chunk": 128}, {"q_heads": 1}, {"dtype": "float16"}),
    *({"page_size": size} for size in (1, 8, 16, 32, 128, 256)),
    *({"kv_dtype": dtype} for dtype in ("fp8_e4m3", "fp8_e5m2")),
    *({"head_dim": size} for size in (96, 112, 256, 512)),
    *({"head_dim": 256, "kv_dtype": dtype} for dtype in ("fp8_e4m3", "fp8_e5m2")),
    {"head_dim": 256, "v_head_dim": 128, "kv_dtype": "fp8_e4m3"},
    {"head_dim": 512, "dtype": "float16"},
    {"head_dim": 512, "q_heads": 32},
    {"q_heads": 1, "page_size": 128},
    *({"head_dim": k, "v_head_dim": v} for k, v in ((128, 64), (192, 64), (192, 128), (64, 256))),
    MLA,
)
ODD_PASSES = (
    Case(Mode.MIXED, (Request(0, 2), Request(2, 1)), **CHAIN),
    Case(Mode.EXTEND, (Request(0, 3),), bidirectional=True, window=1),
    Case(Mode.TARGET_VERIFY, (Request(3),), **CHAIN, execution="graph", late_tree=True),
    Case(Mode.TARGET_VERIFY, (Request(3, tree=(0, 0)),), **TREE, window=2),
    Case(Mode.DRAFT_DECODE, (Request(3),), **TREE),
    Case(Mode.DRAFT_EXTEND_V2, (Request(3),), **CHAIN, execution="graph"),
    DIFFUSION,
    DIFFUSION.replace(execution="graph"),
    DIFFUSION.replace(execution="graph", bidirectional_decoder=True),
)
_HISTORY = Case(Mode.LOOP, (Request(3, limit=4),), **CHAIN, page_size=64, context_len=32, pool=256)
_COMPACT = _HISTORY.replace(algorithm="dspark", causal_block=True, ragged=True, compact=True)
_NGRAM_TREE = _HISTORY.replace(algorithm="ngram", topk=2)
_FROZEN_TREE = _HISTORY.replace(algorithm="frozen_kv_mtp", topk=2, page_size=1, overlap=True)
_BLOCK = _HISTORY.replace(algorithm="dflash")
_UNO = _HISTORY.replace(algorithm="uno", overlap=True)
_SPARSE = _HISTORY.replace(mla=True, dtype="bfloat16", index_topk=128)
REFUSED_HISTORIES = {
    "fa3": (_NGRAM_TREE, _FROZEN_TREE),
    "fa4": (_NGRAM_TREE, _FROZEN_TREE, _UNO),
    "trtllm_mha": (_BLOCK, _COMPACT, _UNO),
    "triton": (_NGRAM_TREE, _UNO),
    "flashinfer": (_FROZEN_TREE, _COMPACT.replace(execution="graph"), _UNO),
    "trtllm_mla": (_BLOCK.replace(mla=True), _UNO.replace(mla=True)),
    "flashmla": (_UNO.replace(mla=True),),
    "dsa": (_UNO.replace(mla=True), _SPARSE.replace(kv_dtype="fp8_e5m2")),
}
_COMPACT_GDN = _COMPACT.replace(state="gdn")
_COMPACT_DFLASH = _COMPACT.replace(algorithm="dflash", selector=True)
_ASKS = ("frequency", "bias", "grammar", "logprobs", "hidden_states")
_WHOLE_PREFILLS = {"execution": "graph", "prefill_graph": True, "switches": ("full_prefill_graph",)}
ON_EVERY_BACKEND = (
    _COMPACT_GDN,
    *(_UNO.replace(requests=(Request(3, limit=4, asks=(ask,)),)) for ask in _ASKS),
    _BLOCK.replace(requests=(Request(3, limit=4, asks=("hidden_states",)),), overlap=True),
    _COMPACT.replace(dp_attention=True, execution="graph"),
    _COMPACT_DFLASH.replace(state="mamba2"),
    _HISTORY.replace(state="gdn", page_size=1, prefill_chunk=48, switches=("deterministic",)),
    _HISTORY.replace(state="kda", mla=True, dtype="bfloat16", **_WHOLE_PREFILLS),
)
REFUSED_HISTORIES["fa3"] += ON_EVERY_BACKEND
REFUSED_HISTORIES["triton"] += (_COMPACT_DFLASH,)
REFUSED_HISTORIES["flashinfer"] += (_COMPACT_DFLASH,)
REFUSED_HISTORIES["dsa"] += (_COMPACT_DFLASH.replace(mla=True, dtype="bfloat16", index_topk=128),)
REFUSED_HISTORIES["flashinfer"] += (
    _HISTORY.replace(algorithm="multi_layer", mla=True, execution="graph"),
)


def probes(name, architecture):
    """A deployment that the backend takes, with one thing changed at a time."""
    usual = {"q_heads": 2, "dtype": "bfloat16", "page_size": 64}
    if (name, architecture) == ("fa4", Architecture.BLACKWELL):
        usual["page_size"] = 128
    if name == "trtllm_mla":
        usual |= MLA | {"q_heads": 128 if architecture == Architecture.SM120 else 8}
    if name in ("flashmla", "dsa"):
        usual |= MLA | {"index_topk": 128 * (name == "dsa")}
    plain = {"mla": False, "head_dim": 64, "v_head_dim": 0, "index_topk": 0}
    changes = [*itertools.product(PASSES, (*CHANGES, plain))]
    changes += itertools.product(ODD_PASSES, ({}, plain, MLA))
    changes += [(PASSES[0], {"dtype": "float16", "kv_dtype": "fp8_e4m3"})] * (name == "flashmla")
    cases = [case.replace(**usual | change) for case, change in changes]
    history = Case(Mode.LOOP, (Request(3, limit=2),), **TREE, page_size=2, context_len=32)
    cases += [history.replace(pool=smallest_pool(history))] * (name == "fa4")
    return [case for case in dict.fromkeys(cases) if not problem(case)]


def model_of(case):
    """One that has the case's features."""
    models = {
        "DeepseekV3ForCausalLM": case.mla,
        "GptOssForCausalLM": case.sinks,
        "Llama4ForCausalLM": case.chunk,
        "Gemma4ForCausalLM": case.head_dim == 512,
    }
    return next((model for model, fits in models.items() if fits), "LlamaForCausalLM")


def flags_of(name, case):
    flags = {
        "attention_backend": name,
        "page_size": case.page_size,
        "kv_cache_dtype": case.kv_dtype,
        "graphs": case.execution == "graph",
    }
    # These two serve one phase beside another backend where they cannot serve a whole server.
    if name == "trtllm_mha" or (name == "fa4" and case.topk > 1 and case.mode != Mode.LOOP):
        phase = "prefill" if case.mode in PREFILL_MODES else "decode"
        flags |= {"attention_backend": "triton", f"{phase}_attention_backend": name}
    if case.topk:
        flags |= {"speculative_algorithm": "EAGLE", "speculative_eagle_topk": case.topk}
        flags |= {"speculative_num_steps": case.steps}
        flags |= {"speculative_num_draft_tokens": case.draft_tokens}
    if case.mode == Mode.MIXED:
        flags["enable_mixed_chunk"] = True
    if case.mode == Mode.DLLM_EXTEND:
        flags["dllm_algorithm"] = "Gemma4Renoise" if case.bidirectional_decoder else "LowConfidence"
    return flags


@functools.cache
def sglang_says(release):
    asked = [(a, name, case) for a in Architecture for name in BACKENDS for case in probes(name, a)]
    output = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("ask_sglang.py")],
        input=json.dumps([(a, model_of(case), flags_of(name, case)) for a, name, case in asked]),
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join([str(find_sglang(release).root), *sys.path])},
        text=True,
    )
    answers = json.loads(output.splitlines()[-1])
    return answers["modes"], dict(zip(asked, answers["objections"], strict=True))


def record(name, release):
    return fitted(find_backend(name), find_sglang(release))


@each_release
def test_the_reference_has_every_forward_mode(release):
    modes, _ = sglang_says(release)
    assert "target_verify" in modes
    assert set(modes) <= set(Mode)


@each_release
def test_what_the_servers_argument_checks_turn_away_is_refused(release):
    records = {name: record(name, release) for name in BACKENDS}
    objections = {asked: why for asked, why in sglang_says(release)[1].items() if why}
    assert {name for _, name, _ in objections} == set(BACKENDS)
    accepted = [
        f"{architecture} {name} {case.mode} {case}: {why}"
        for (architecture, name, case), why in objections.items()
        if not records[name].refusal(case, architecture)
    ]
    assert not accepted, "\n".join(accepted)


def refused_as_decode_is(engine, job):
    """A deployment that cannot decode starts no server, whether or not it could prefill."""
    if job.case.mode != Mode.EXTEND or job.case.bidirectional:
        return False
    decode = job.case.replace(mode=Mode.DECODE, requests=PASSES[0].requests)
    own, other = engine.refuse(job), engine.refuse(Job(job.backend, decode))
    return own and other and own.message == other.message


@each_release
@each_architecture
def test_any_other_case_is_refused_only_if_it_cannot_run(release, architecture):
    """And one that is accepted runs, unless a known bug is in its way."""
    objections = sglang_says(release)[1]
    target = Target(device="cpu", sglang=release, gpu_class=architecture.value, no_known=True)
    with Engine(target, BACKENDS) as engine:
        jobs = [Job(n, c) for (a, n, c), why in objections.items() if a == architecture and not why]
        # Triton's kernels take any shape, and its interpreter is slow.
        jobs = [job for job in jobs if job.backend != "triton" or job.case.mode == Mode.DLLM_EXTEND]
        # Its hook would change the cache's type, where others object.
        jobs = [job for job in jobs if (job.backend, job.case.dtype) != ("dsa", "float16")]
        if release == OLDER_RELEASE:  # specdiff does not drive these there.
            jobs = [job for job in jobs if job.backend not in ("flashmla", "dsa")]
        wrong = []
        # Past the engine, which would stop where a refused case asks a toy for what it lacks.
        ran = engine.pool_on(engine.own).run(j for j in jobs if not refused_as_decode_is(engine, j))
        for result in itertools.starmap(engine.judge, ran):
            refusal = engine.refuse(Job(result.backend, result.case))
            runs = result.verdict == "pass"
            if runs if refusal else not (runs or result.known_issue):
                why = (refusal or result).message
                wrong.append(f"{result.backend} {result.mode} {result.case}: {why}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", BACKENDS)
def test_every_refusal_is_put_to_the_test(name):
    probed = [(case, a) for a in Architecture for case in probes(name, a)]
    # The draft's pass of _BLOCK, which is refused with it.
    block = PASSES[2].replace(algorithm="dflash", bidirectional=True)
    probed += itertools.product((*REFUSED_HISTORIES[name], block, *ON_EVERY_BACKEND), Architecture)
    # A layer attribute that a backend ignores starts a server; test_layer_attributes checks those.
    # Where a switch is played is specdiff's own limit, which test_switches checks.
    ignored = [one.condition for one in FEATURES if one.served_by]
    own_limits = (*OWN_LIMITS, *untested_on(release_of(find_sglang(OLDER_RELEASE).root)))
    refusals = [r for r in record(name, OLDER_RELEASE).refusals if r.where not in ignored]
    refusals = [r for r in refusals if r not in own_limits]
    assert [r for r in refusals if not any(r.covers(*probe) for probe in probed)] == []


@pytest.mark.parametrize(
    ("gpu_class", "names"),
    [("hopper", set(BACKENDS) - {"trtllm_mla"}), ("blackwell", {"trtllm_mla"})],
)
def test_a_refused_history_cannot_run(gpu_class, names):
    jobs = [Job(name, case) for name in sorted(names) for case in REFUSED_HISTORIES[name]]
    assert not any(problem(job.case) for job in jobs)
    with Engine(Target(device="cpu", gpu_class=gpu_class, no_known=True), sorted(names)) as engine:
        assert all(map(engine.refuse, jobs))
        odd = [r for r in engine.run(jobs) if not turned_away(r)]
    assert [(r.backend, str(r.case), r.message) for r in odd] == []


def turned_away(result):
    """Whether SGLang refused the history, raised, or moved it to another backend."""
    moved = result.verdict == "error" and result.message.startswith("the case says")
    return moved or result.oracle in ("refusal", "exception")


def test_the_older_release_verifies_for_other_algorithms():
    verify = PASSES[2].replace(execution="graph")
    cases = [verify.replace(algorithm=name) for name in ("ngram", "dflash", "dspark")]
    with Engine(Target(device="cpu", sglang=OLDER_RELEASE, no_known=True), ["fa3"]) as engine:
        assert [engine.check("fa3", case).verdict for case in cases] == ["pass"] * 3
        drafts = [case.replace(bidirectional=True) for case in cases[1:]]
        assert [engine.check("fa3", case).verdict for case in drafts] == ["pass"] * 2
        sliding = Job("fa3", drafts[0].replace(window=2))
        assert "window layers are causal" in engine.refuse(sliding).message


def test_refusals_follow_the_source_and_not_the_version(tmp_path):
    late = PASSES[2].replace(execution="graph", late_tree=True)
    checkout = SGLangSource(tmp_path, "unknown")
    files = {
        "model_executor/forward_mode.py": "    TARGET_VERIFY = auto()\n",
        "layers/attention/flashattention_backend.py": "",
    }
    for path, text in files.items():
        (file := tmp_path / "sglang/srt" / path).parent.mkdir(parents=True)
        file.write_text(text)

    def refusals():
        records = (fitted(find_backend(name), checkout) for name in ("fa3", "fa3+triton"))
        return [backend.refusal(late, Architecture.HOPPER) for backend in records]

    assert all("does not implement" in refusal for refusal in refusals())
    file.write_text("    def update_verify_buffers_to_fill_after_draft(self, *_): ...\n")
    assert refusals() == [None, None]
