"""`specdiff benchmark`: cases a second on fixed shapes, beside SGLang's own kit."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from specdiff.cases.case import Case, Request
from specdiff.harness.search.engine import Engine
from specdiff.harness.workers.messages import Job, Task
from specdiff.harness.workers.profiler import SGLANG, STAND_INS
from specdiff.reference.modes import Mode

WARM_UP_CASES = 3
LISTED_OWNERS = 8

_DECODE = Case(
    Mode.DECODE,
    (Request(14), Request(15), Request(32)),
    q_heads=4,
    kv_heads=2,
    head_dim=64,
    context_len=64,
)
_CHAIN = _DECODE.replace(topk=1, steps=3, draft_tokens=4)
_GRAPH = {"execution": "graph", "padding": 1}
# Shapes that the kit takes too: it has no paged trees, and its eager tree verify fails.
SHAPES = (
    _DECODE.replace(mode=Mode.EXTEND, requests=(Request(16, 15), Request(0, 17)), page_size=16),
    _DECODE.replace(page_size=16),
    _CHAIN.replace(mode=Mode.TARGET_VERIFY, page_size=16),
    _DECODE.replace(page_size=16, **_GRAPH),
    _CHAIN.replace(mode=Mode.DRAFT_DECODE, topk=2, **_GRAPH),
    _CHAIN.replace(mode=Mode.DRAFT_EXTEND_V2, page_size=16, **_GRAPH),
)


@dataclass(frozen=True)
class Timing:
    seconds: float  # for one case, from the supervisor's side
    profile: Counter[str]


def benchmark(engine: Engine, backend: str, seconds: float) -> Iterator[str]:
    """Yields the table's lines. The kit runs in its own process, since it changes globals."""
    shapes = [shape for shape in SHAPES if not engine.refuse(Job(backend, shape))]
    total: Counter[str] = Counter()
    yield f"{'shape':<24}{'specdiff':>12}{'in SGLang':>11}{'its kit':>12}{'speed-up':>10}"
    with Engine(engine.target, [backend]) as for_the_kit:
        # Both load at once, and neither while the other is being timed.
        for pool in (engine.start(), for_the_kit.start()):
            pool.wait_until_ready()
        for shape in shapes:
            name = f"{shape.mode} {shape.execution}"
            ours = _time(engine, backend, shape, "check", seconds)
            sampled = _time(engine, backend, shape, "profile", seconds)
            if isinstance(ours, str) or isinstance(sampled, str):
                reason = ours if isinstance(ours, str) else sampled
                yield f"{name:<24}not timed, since it does not pass: {reason}"
                continue
            total.update(sampled.profile)
            share = sampled.profile[SGLANG] / sampled.profile.total()
            line = f"{name:<24}{ours.seconds * 1000:>9.1f} ms{share:>11.0%}"
            kit = _time(for_the_kit, backend, shape, "kit", seconds)
            if isinstance(kit, str):
                yield f"{line}   the kit fails: {kit[:80]}"
            else:
                yield f"{line}{kit.seconds * 1000:>9.1f} ms{kit.seconds / ours.seconds:>9.1f}x"
    shares = (f"{name} {n / total.total():.0%}" for name, n in total.most_common(LISTED_OWNERS))
    yield f"time: {', '.join(shares)}"
    if floor := total[SGLANG] + total[STAND_INS]:
        yield f"a case takes {total.total() / floor:.1f} times its time in SGLang and its kernels"


def _time(engine: Engine, backend: str, shape: Case, task: Task, seconds: float) -> Timing | str:
    """Times a shape, with a new seed for each case; or says why it cannot be timed."""
    jobs = (Job(backend, shape.replace(seed=seed), task) for seed in itertools.count())
    profile: Counter[str] = Counter()
    started = time.perf_counter()
    for count, (_, outcome) in enumerate(engine.start().run(jobs), 1 - WARM_UP_CASES):
        if outcome.verdict != "pass":
            return outcome.message.partition("\n")[0]
        if count <= 0:
            started = time.perf_counter()
            continue
        profile.update(outcome.profile)
        if (spent := time.perf_counter() - started) > seconds:
            return Timing(spent / count, profile)
    raise AssertionError("the jobs are endless")
