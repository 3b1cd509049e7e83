"""Histories on several ranks and servers pass, repeat, and catch faults between them."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from specdiff.cases import Case, Command, Mode, Request
from specdiff.cases.layout import places_of
from specdiff.ci.register import register_cpu_ci, register_emulated_ci, run_file
from specdiff.harness.plugin.planted import planting
from specdiff.harness.plugin.skips import not_applicable
from specdiff.harness.workers.messages import Job

register_emulated_ci(est_time=110)
register_cpu_ci(est_time=0, suite="base-a-test-cpu", disabled="specdiff suite runs it")

pytestmark = pytest.mark.xdist_group("ranks")

FAULTS = Path(__file__).with_name("rank_faults.yaml")
ONE = Case(Mode.LOOP, (Request(5, limit=8), Request(3, limit=6, arrives=1))).replace(
    topk=1, steps=1, draft_tokens=2, context_len=20, pool=96
)
TP, PP = ONE.replace(attn_tp=2), ONE.replace(pp=2)
APART = ONE.replace(disaggregated=True)
SHARING = APART.replace(requests=(Request(5, limit=2), Request(6, shared=4, arrives=8, limit=2)))
BRANCHING = PP.replace(topk=3, steps=2, draft_tokens=7, context_len=40, requests=(Request(5),))
LAYOUTS = {
    "tp": TP.replace(overlap=True, execution="graph", commands=(Command(3, "update"),)),
    "dp": TP.replace(
        dp_attention=True, requests=(Request(5, limit=4), Request(3, limit=6, rank=1))
    ),
    "pp": PP.replace(topk=2, steps=2, draft_tokens=4),
    "apart": APART.replace(prefill_tp=2, overlap=True, switches=("fragmented", "late_transfers")),
}
# By fault: a history that shows it, its cause, and what its message must name.
SHOWN_BY = {
    "one rank skips a sum": (
        TP,
        "collectives differ",
        r"rank 0 is in all-reduce .*\nrank 1 is in all-gather .* at logits_processor.py:\d+",
    ),
    "ranks wait in two groups": (
        TP,
        "deadlock",
        r"rank 0 is in a barrier on world.*process_batch_result.*\nrank 1 is in a barrier on tp",
    ),
    "stage sends no states": (PP, "deadlock|messages differ", r"rank 0 .*\nrank 1 waits for"),
    "stage keeps rejected branches": (BRANCHING, "wrong committed target", "on rank 0"),
    "draft's keys stay behind": (APART, "wrong committed draft", "on decode rank 0"),
    "heads go to the first place": (APART.replace(prefill_tp=2), "wrong committed target", ""),
    "cached tokens stay behind": (
        SHARING,
        "wrong cached tokens",
        "request 1 has 0 cached tokens, not 3",
    ),
    "an abort is never acknowledged": (
        APART.replace(requests=(Request(11, abort=2), Request(3, limit=6)), prefill_chunk=2),
        "held to the deadline",
        "on decode rank 0",
    ),
    "write past the pool": (APART, "a transfer writes out of bounds", "registered buffer"),
    "decode server waits for ever": (
        APART.replace(switches=("missed_by_prefill",)),
        "never ended",
        "on decode rank 0.* request 1",
    ),
    "prefill server gives up early": (
        APART.replace(switches=("missed_by_decode",)),
        "aborted",
        "on prefill rank 0.* request 1 .* timed out",
    ),
    "ready before every rank has registered": (
        APART.replace(prefill_tp=2, switches=("late_registration",)),
        "aborted",
        "on decode rank 0",
    ),
    "the room is taken for the rank": (
        APART.replace(dp_attention=True, switches=("prefill_dp", "routed_prefill")),
        "never ended",
        "request 0",
    ),
    "nothing is reserved": (
        APART.replace(requests=(Request(11, limit=2),) * 3, pool=42, switches=("reserved_tokens",)),
        "reserve not kept",
        "leaves 9 slots for 3 requests, but each is due 6",
    ),
    "the shortest request is planned for": (
        APART.replace(
            requests=(Request(3, limit=30), Request(3, limit=14), Request(24, limit=2, arrives=4)),
            context_len=40,
            pool=48,
        ),
        "no room to finish",
        "one may grow to 33",
    ),
    "first mask stays behind": (
        APART.replace(algorithm="dflash", switches=("sampling_masks",)),
        "wrong mask",
        r"on decode rank 0.* token 0 .* \[-1\]",
    ),
    "cached tokens go to storage": (SHARING, "wrong cached tokens", "'storage': 3"),
    "checksum skips the first page": (
        APART.replace(switches=("kv_checksum",)),
        "aborted|RuntimeError",
        "KV checksum mismatch",
    ),
    "first row of metadata is kept": (APART, "leak of metadata", "prefill rank 0.* row 0 has leak"),
    "a stage does not wait for its send": (
        PP.replace(execution="graph", pp=3),
        "read in .* on NCCL's stream against write",
        "races with NCCL's stream",
    ),
    "middle stage keeps rejected branches": (BRANCHING.replace(pp=3), "wrong committed", "rank 1"),
}


@pytest.fixture(scope="module")
def engine(specdiff):
    engine = specdiff.select("fa3", "loop")
    if engine.lane.real:
        not_applicable("several ranks are only emulated")
    if refused := engine.refuse(Job("fa3", TP)):
        not_applicable(refused.message)
    return engine


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_last_rank_gives_the_same_trace_twice(engine, layout, tmp_path):
    case, files = LAYOUTS[layout], (tmp_path / "first", tmp_path / "second")
    last = places_of(case)[-1]
    for file in files:
        outcome = engine.start().run_one(
            Job("fa3", case, "record", text=str(file), rank=last.index)
        )
        assert outcome.verdict == "pass", outcome.message
    assert files[0].read_text() == files[1].read_text()
    assert f'"rank":{last.rank}' in files[0].read_text()


@pytest.mark.parametrize("fault", SHOWN_BY)
def test_a_fault_is_caught(engine, fault):
    case, cause, told = SHOWN_BY[fault]
    assert engine.check("fa3", case).verdict == "pass"
    with planting(engine, FAULTS, [fault]) as planted:
        result = planted.check(fault, "fa3", case)
    assert re.match(cause, result.cause), result.message
    assert re.search(told, result.message), result.message


def test_a_failed_transfer_ends_its_request(engine):
    cases = (APART.replace(switches=("failed_transfer",), seed=seed) for seed in range(4))
    results = [engine.check("fa3", case) for case in cases]
    assert not [result.message for result in results if result.failed]
    assert any("ended by abort" in result.events for result in results)


def test_a_request_may_wait_for_the_slots_of_a_failed_transfer(engine):
    switches = ("failed_transfer", "late_transfers")
    case = APART.replace(requests=(Request(11, limit=6),) * 3, pool=26, switches=switches)
    results = [engine.check("fa3", case.replace(seed=seed)) for seed in range(4)]
    assert not [result.message for result in results if result.failed]
    assert any("ended by abort" in result.events for result in results)


def test_a_prefill_server_has_no_ring_if_its_decode_server_cannot(engine):
    result = engine.check("fa3", RING.replace(dp_attention=True))
    assert result.verdict == "pass", result.message


def test_with_the_fixes_a_microbatch_may_be_retracted_whole(engine):
    requests = zip((32, 6, 3, 7), (0, 5, 3, 3), (5, 23, 7, 3), strict=True)
    case = PP.replace(
        requests=tuple(Request(n, arrives=tick, limit=limit) for n, tick, limit in requests),
        topk=2,
        steps=2,
        draft_tokens=4,
        page_size=8,
        context_len=48,
        prefill_chunk=16,
        mixed_chunk=True,
        pool=136,
        seed=0,
    )
    result = engine.check("fa3", case)
    assert result.verdict == "pass" or result.confirmed, result.message


RING = APART.replace(algorithm="dflash", causal_block=True, switches=("sliding_draft",))
RIGHT = {
    "with the fixes, two requests do not retract each other for ever": APART.replace(
        requests=(Request(12, limit=5),) * 4,
        steps=2,
        draft_tokens=3,
        context_len=24,
        pool=32,
        max_running=1,
        overlap=True,
        seed=5,
    ),
    "a ring starts after the prefill server's cached prefix": RING.replace(
        requests=(Request(5, limit=2), Request(6, shared=4, arrives=8, limit=6))
    ),
    "a ring is also empty after a retraction in a request's first tick": RING.replace(
        requests=(Request(5, limit=12), Request(3, limit=12)),
        context_len=30,
        retractions=(1, 2, 3, 4),
    ),
    "a resumed request's ring is empty": RING.replace(
        requests=(Request(5, limit=12), Request(3, limit=12)), context_len=30, retractions=(6,)
    ),
    "a small window pool has a page of padding too": APART.replace(
        requests=(Request(5, limit=2),) * 2,
        **dict.fromkeys(("full_layers", "swa_pool", "local_draft"), True),
        window=1,
        pool=112,
        switches=("memory_budget",),
    ),
    "a decode server's corpus has only the window at the end of a long prompt": APART.replace(
        algorithm="ngram",
        requests=(
            Request(2, limit=2, stop=2),
            Request(8, arrives=3, limit=4, stop=3, abort=9),
            Request(24, limit=6, stop=5, asks=("grammar",)),
        ),
        dtype="bfloat16",
        trie_depth=3,
        page_size=16,
        context_len=32,
        pool=192,
        retractions=(8, 9),
        switches=("fragmented", "late_transfers", "long_prompts", "memory_budget"),
        seed=7549,
    ),
    "a budget has room for the windows of many requests": APART.replace(
        requests=(Request(5, limit=2),) * 8,
        **dict.fromkeys(("full_layers", "swa_pool", "local_draft"), True),
        window=3,
        page_size=16,
        context_len=42,
        pool=112,
        switches=("memory_budget",),
    ),
    "a resumed request keeps its grammar": APART.replace(
        algorithm="ngram",
        requests=(Request(5, limit=12, asks=("grammar",)), Request(3, limit=12, asks=("grammar",))),
        context_len=30,
        retractions=(6,),
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_no_false_alarm(engine, name):
    result = engine.check("fa3", RIGHT[name])
    assert result.verdict == "pass" or result.confirmed, result.message


def test_ranks_open_no_socket_and_end_with_the_first(engine):
    pool = engine.start()
    pool.wait_until_ready()
    long = APART.replace(attn_tp=2, context_len=200, pool=512, requests=(Request(5),))
    firsts = [psutil.Process(worker._child) for worker in pool._workers]
    peers = []

    def kill_the_first():
        first = (
            next((one for one in firsts if len(one.children()) == 3), None) if not peers else None
        )
        if first:
            peers.extend(first.children())
            time.sleep(1)
            assert not [own for one in (first, *peers) for own in one.net_connections("inet")]
            os.kill(first.pid, signal.SIGKILL)

    [(_, outcome)] = pool.run([Job("fa3", long)], until=kill_the_first)
    assert (outcome.verdict, len(peers)) == ("crash", 3)
    _, left = psutil.wait_procs(peers, timeout=10)
    assert not [one for one in left if one.status() != psutil.STATUS_ZOMBIE]


if __name__ == "__main__":
    sys.exit(run_file(__file__))


def test_an_idle_rank_leaves_its_mamba2_layer_out(engine):
    idle = ONE.replace(requests=(Request(1, limit=2),), dp_attention=True, dp_ranks=4)
    blocks = idle.replace(algorithm="dspark", causal_block=True, state="mamba2", page_size=16)
    with engine.variant(["trtllm_mha"], fixed=True) as fixed:
        result = fixed.check("trtllm_mha", blocks.replace(context_len=8, pool=112))
    assert result.verdict == "pass", result.message
