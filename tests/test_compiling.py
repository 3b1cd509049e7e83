"""Cases run as their kernels become ready, and no kernel is compiled twice."""

import queue
import subprocess
import sys
import time
from itertools import islice
from types import SimpleNamespace

import pytest

from specdiff.cases import Case, Mode, Request
from specdiff.cases.where import Where
from specdiff.ci.gpu_classes import Architecture
from specdiff.harness.backends.compiled import Kernel
from specdiff.harness.backends.registry import find_backend
from specdiff.harness.environment.kernel_cache import KernelCache
from specdiff.harness.search import plan_cache
from specdiff.harness.search.backlog import Backlog
from specdiff.harness.search.compiler import REHEARSALS, Compiler
from specdiff.harness.search.plan import Plan
from specdiff.harness.search.waivers.rounds import Rounds
from specdiff.harness.workers.compile_time import timing_compilers
from specdiff.harness.workers.messages import Job, Outcome

SLOW, CACHED = Kernel("FA4", "slow", 13), Kernel("FA4", "cached", 13)


class Compilers:
    """Stands for the pool of compiling workers. A rehearsal lasts until it is given a verdict."""

    def __init__(self):
        self.verdicts, self.rehearsed = queue.SimpleQueue(), []

    def run(self, rehearsals, until):
        for rehearsal in rehearsals:
            self.rehearsed += [rehearsal] * bool(rehearsal)
            while rehearsal and self.verdicts.empty() and not until():
                time.sleep(0.001)
            if until():
                return
            if rehearsal:
                yield rehearsal, Outcome(self.verdicts.get())

    def release_idle_workers(self):
        pass

    def close(self):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache = KernelCache("key")
    cache.open()
    cache.note([str(CACHED)])
    yield cache
    cache.close()


@pytest.fixture
def pool():
    return Compilers()


@pytest.fixture
def backlog(cache, pool):
    """Makes a backlog of jobs, numbered by their seeds, from each one's kernel and flag."""
    compiler = Compiler(lambda: pool, 1, cache)

    def make(planned, holding=False):
        jobs = (
            (Job("fa4", Case(Mode.DECODE, (Request(1),), seed=seed)), opening)
            for seed, (_, opening) in enumerate(planned)
        )
        needs = [frozenset([kernel]) for kernel, _ in planned]
        return Backlog(jobs, lambda job: needs[job.case.seed], compiler, holding=holding)

    yield make
    compiler.close()


def seeds(jobs):
    return [job.case.seed for job in jobs if job]


def test_ready_cases_run_while_a_kernel_is_compiled_once(backlog, pool, cache):
    jobs = iter(backlog([(SLOW, True), (SLOW, True), (CACHED, True)]))
    assert [next(jobs).case.seed, next(jobs)] == [2, None]
    assert not cache.has(str(SLOW))
    pool.verdicts.put("pass")
    assert sorted(seeds(jobs)) == [0, 1]
    assert [(job.task, job.case.seed) for job in pool.rehearsed] == [("compile", 0)]
    assert cache.has(str(SLOW))


def test_a_kernel_that_does_not_compile_loses_no_case(backlog, pool, cache):
    for _ in range(REHEARSALS):
        pool.verdicts.put("error")
    assert sorted(seeds(backlog([(SLOW, True)] * 6))) == list(range(6))
    assert len(pool.rehearsed) == REHEARSALS
    assert not cache.has(str(SLOW))


def test_a_timed_search_counts_its_wait_and_holds_random_cases_back(backlog, pool):
    waiting = backlog([(SLOW, True), (CACHED, False)], holding=True)
    jobs = iter(waiting)
    assert next(jobs) is None
    time.sleep(0.05)
    pool.verdicts.put("pass")
    assert seeds(jobs) == [0, 1]
    waited = waiting.seconds_compiling
    time.sleep(0.01)
    assert waiting.seconds_compiling == waited >= 0.05


def test_idle_workers_end_a_round_only_for_new_failures():
    job, failure = Job("fa3", Case(Mode.DECODE, (Request(1),))), Outcome("fail")
    rounds = Rounds([job, None, None, job])
    fed = rounds.next_jobs()
    rounds.hold(next(fed), failure, explained=True)
    assert list(fed) == [None]
    assert (rounds.take_new(), rounds.due()) == ({job: failure}, {})
    assert list(rounds.next_jobs()) == [None, job]
    rounds.hold(job, failure, explained=True)
    assert (rounds.due(), rounds.release(job), rounds.due()) == ({job: failure}, 2, {})


@pytest.mark.parametrize(
    ("has_base", "explained", "ends"),
    [(True, False, True), (True, True, False), (False, False, False)],
)
def test_the_base_is_asked_at_once_about_the_first_unexplained_failure(has_base, explained, ends):
    job = Job("fa3", Case(Mode.DECODE, (Request(1),)))
    rounds = Rounds([job, job], has_base=has_base)
    fed = rounds.next_jobs()
    rounds.hold(next(fed), Outcome("fail"), explained=explained)
    assert (list(fed) == []) == ends
    assert not (ends and rounds.due())


def test_a_slow_kernel_holds_no_search_back_and_its_opening_case_still_runs(backlog, pool):
    slowest = Kernel("FlashInfer sampling", "", 200)
    waiting = backlog([(slowest, True), (CACHED, False), (slowest, False)], holding=True)
    jobs = waiting.until(iter([False, True]).__next__)
    assert next(jobs).case.seed == 1
    pool.verdicts.put("pass")
    assert seeds(jobs) == [0]


def test_a_wait_for_a_random_cases_kernel_counts_towards_the_search(backlog, pool):
    waiting = backlog([(SLOW, False)], holding=True)
    assert next(iter(waiting)) is None
    pool.verdicts.put("pass")
    assert waiting.seconds_compiling == 0


def test_a_history_names_what_it_will_compile():
    def kinds(*asks, **settings):
        request = Request(1, limit=2, asks=asks)
        case = Case(Mode.LOOP, (request,), topk=1, steps=1, draft_tokens=2, page_size=32)
        case = case.replace(**settings)
        kernels = find_backend("trtllm_mha").kernels_to_compile(case, Architecture.HOPPER)
        return {kernel.kind for kernel in kernels}

    assert {"XQA", "FMHAv2", "argmax", "history"} <= kinds()
    assert kinds("sampling") - kinds() == {"FlashInfer sampling"}
    masks = {"algorithm": "dflash", "switches": ("sampling_masks",)}
    assert "FlashInfer top-k" in kinds("sampling", **masks) - kinds(**masks)


def test_a_wait_for_a_compiler_is_timed_once():
    with timing_compilers() as waits:
        subprocess.run(["sleep", "0.1"], check=True)
    assert len(waits) == 1
    assert waits[0] >= 0.1


def test_a_wait_for_the_cute_dsl_is_timed(monkeypatch):
    class Compiler:
        def __call__(self, seconds):
            time.sleep(seconds)

    monkeypatch.setitem(sys.modules, "cutlass.cute", SimpleNamespace(compile=Compiler()))
    with timing_compilers() as waits:
        sys.modules["cutlass.cute"].compile(0.1)
    assert [wait >= 0.1 for wait in waits] == [True]


def test_extra_cases_of_a_frugal_plan_need_few_kernels():
    def kernels(frugal):
        backend, mode = find_backend("fa4"), Mode.TARGET_VERIFY
        plan = Plan(backend, Architecture.HOPPER, [mode], Where(), 3, frugal=True)
        cases = [plan.draw(mode, Where(), str(turn), frugal=frugal) for turn in range(40)]
        return {k for case in cases for k in backend.kernels_to_compile(case, Architecture.HOPPER)}

    assert 4 * len(kernels(frugal=True)) < len(kernels(frugal=False))


def test_a_cached_plan_gives_the_same_cases(tmp_path, monkeypatch):
    def cases():
        setting = find_backend("fa4"), Architecture.HOPPER, [Mode.DECODE, Mode.TARGET_VERIFY]
        plan = Plan(*setting, Where(), 3, frugal=True)
        return [*plan.opening(), *islice(plan.rest(), 60)]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(plan_cache, "WORTH_KEEPING", 1)
    drawn = cases()
    (file,) = tmp_path.rglob("*.json")
    with monkeypatch.context() as undrawable:
        undrawable.delattr(Plan, "_cover_one")
        assert cases() == drawn
    file.write_bytes(file.read_bytes()[:100])
    assert cases() == drawn
