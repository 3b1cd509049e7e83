"""What is timed. Each measure runs one version, and keeps its runs under `out`."""

import itertools
import math
import shutil
import statistics
import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from specdiff.cases.coverage import pairs_in
from specdiff.cases.files import write_json
from specdiff.cases.patches import load_revert, revert_names
from specdiff.harness.backends.registry import DEFAULT_BACKENDS
from specdiff.harness.environment.patching.reverts import revert_patches
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.environment.sglang_source import SGLangSource
from specdiff.harness.search.engine import Engine
from specdiff.harness.studies.figures.catches import catches
from specdiff.harness.studies.figures.versions import Finished, Version
from specdiff.reports.records import NO_OCCASION, Result
from specdiff.reports.store import RunFolder

_EMULATED = ("--device=cpu", "-n1", "--backend=fa3")
_SMALL = "--where=seq_len<65,batch_size<5,topk<5,steps<5,mla=0,head_dim=64,q_heads<=4"
_PASSES = "--mode=extend,decode,mixed,target_verify,draft_decode,draft_extend_v2,idle,prebuilt"
# The first cases of a process load what later ones find loaded.
_WARM_UP_CASES = 3
# An emulated case counts with its best time in this many runs, since other work only adds to it.
_REPEATS = 3
# Fixes that 1.0.1 has. All but 33643 are listed as new in it.
CHANGES = ("33579", "33643", "35985", "39287", "flashmla-draft-tokens")
SEARCH_SECONDS = 120
WALL_SECONDS = 330  # At its end a cold search waits for FlashInfer's top-k, which takes longer.
_PATCHED = "sglang.srt.layers.attention.flashattention_backend.FlashAttentionBackend.forward_decode"


class Timing(NamedTuple):
    version: Version
    engine: Engine
    out: Path
    wall_seconds: int  # for a timed search

    def run(self, *words: str, cache: str, limit: int = 0) -> tuple[Finished, list[Result]]:
        log = self.out.with_suffix(".log")
        done = self.version.run(*words, f"--out={self.out}", cache=cache, log=log, limit=limit)
        return done, self.results()

    def results(self) -> list[Result]:
        return list(RunFolder(self.out).results()) if RunFolder(self.out).has_run else []

    def numbered(self, suffix: object) -> "Timing":
        return self._replace(out=self.out.with_name(f"{self.out.name}-{suffix}"))


class Reading(msgspec.Struct, frozen=True):
    figure: str
    detail: str = ""

    def __str__(self) -> str:
        return "; ".join(filter(None, (self.figure, self.detail)))


class Row(NamedTuple):
    title: str
    measure: Callable[[Timing], Reading]


def _searching(results: list[Result]) -> float:
    """The search's own clock at its last result."""
    return max((result.at for result in results), default=0)


def _whole_run(cache: str, words: tuple[str, ...], timing: Timing) -> Reading:
    done, results = timing.run("run", *words, cache=cache)
    judged = [result for result in results if result.verdict not in ("unsupported", "error")]
    histories = sum(result.case.is_history for result in judged)
    pairs = {(result.backend, pair) for result in judged for pair in pairs_in(result.case)}
    covered = f"{len(judged)} cases ({histories} histories), {len(pairs)} pairs"
    searching = _searching(results)
    inside = sum(result.seconds for result in results)
    spent = f"{done.seconds - searching:.0f} s outside the search, {inside:.0f} s inside cases"
    return Reading(f"{done.seconds:.0f} s", f"exit {done.code}; {covered}; {spent}")


def _run(cache: str, *words: str) -> Callable[[Timing], Reading]:
    return partial(_whole_run, cache, words)


def _histories_in_time(backend: str, timing: Timing) -> Reading:
    words = ("--mode=loop", f"--backend={backend}", f"--seconds={SEARCH_SECONDS}")
    early: list[Result] = []
    # The search's own clock stands still while it waits for a kernel.
    timer = threading.Timer(SEARCH_SECONDS, lambda: early.extend(timing.results()))
    timer.start()
    try:
        done, results = timing.run("run", *words, cache=backend, limit=timing.wall_seconds)
    finally:
        timer.cancel()
    by_the_clock = sum(map(_was_played, early if done.seconds > SEARCH_SECONDS else results))
    failed = sum(result.failed or result.verdict == "error" for result in results)
    clock = _searching(results)
    ending = "stopped" if done.seconds >= timing.wall_seconds else f"exit {done.code}"
    spent = f"{ending} after {done.seconds:.0f} s, {clock:.0f} s of them searching"
    counted = sum(result.at <= SEARCH_SECONDS for result in results if _was_played(result))
    detail = f"{by_the_clock} by the clock; {failed} failed; {spent}"
    return Reading(f"{counted} histories", detail)


def _was_played(result: Result) -> bool:
    return result.verdict in ("pass", "known") or result.cause == NO_OCCASION


def _blind(timing: Timing) -> Reading:
    words = ("--device=cpu", "--search", "--seeds=3", f"--seconds={SEARCH_SECONDS}")
    timing.run("reverts", *words, cache="emulated")
    checks = [check for check in RunFolder(timing.out).revert_checks() if check.searched]
    times = {check.name: math.inf if check.seconds is None else check.seconds for check in checks}
    missed = [name for name, seconds in times.items() if seconds == math.inf]
    histories = statistics.median(times[check.name] for check in checks if check.mode == "loop")
    slowest = max((time for time in times.values() if time < math.inf), default=math.inf)
    medians = f"median {statistics.median(times.values()):.1f} s, for histories {histories:.1f} s"
    found = f"{len(times) - len(missed)} of {len(times)}"
    return Reading(found, f"{medians}, at most {slowest:.0f} s; {_listed(missed)}")


def _caught(timing: Timing) -> Reading:
    done, results = timing.run("run", "--device=cpu", cache="emulated")
    reverts = [n for n in revert_names() if load_revert(n).backend in DEFAULT_BACKENDS]
    engine = timing.engine.variant(DEFAULT_BACKENDS, device="cpu")
    caught = set()
    with engine:
        for name, failure in catches(engine, reverts, results):
            caught.add(name)
            print(f"{name}: {failure.case_id}, by {failure.oracle}", file=sys.stderr, flush=True)
    missed = _listed([name for name in reverts if name not in caught])
    run = f"{len(results)} cases in {done.seconds:.0f} s, exit {done.code}"
    return Reading(f"{len(caught)} of {len(reverts)}", f"{missed}; {run}")


def _listed(missed: list[str]) -> str:
    return f"missed: {', '.join(missed) or 'none'}"


def _warm_cases(timing: Timing) -> Reading:
    log = timing.out.with_suffix(".log")
    done = timing.version.run("benchmark", "--seconds=0.5", cache="default", log=log)
    return Reading(done.output)


def _rate(words: tuple[str, ...], timing: Timing) -> Reading:
    times: dict[str, list[float]] = defaultdict(list)
    for repeat in range(_REPEATS):
        _, results = timing.numbered(repeat).run("run", *_EMULATED, *words, cache="emulated")
        for result in itertools.islice(results, _WARM_UP_CASES, None):
            if result.verdict == "pass":
                times[result.case_id].append(result.seconds)
    total = sum(map(min, times.values()))
    return Reading(f"{len(times) / total:.1f} a second" if total else "no pass")


def _small_patch(timing: Timing) -> Reading:
    patch = timing.version.scratch / "harmless.json"
    write_json(patch, {"patches": [{"target": _PATCHED, "preamble": "_ = self", "edits": []}]})
    words = ("--device=cpu", "--backend=fa3", "--mode=loop", "--cases=4", f"--patch={patch}")
    done, results = timing.run("run", *words, cache="patch")
    searching = _searching(results)
    return Reading(f"{done.seconds - searching:.0f} s", f"exit {done.code}")


def _changes(timing: Timing) -> Reading:
    seconds, told = [], []
    assert timing.engine.sglang
    for name in CHANGES:
        checkout = timing.version.scratch / f"checkout-{name}"
        _check_out(name, timing.engine.sglang, checkout)
        words = ("--device=cpu", "-n2", f"--sglang={checkout}", "--changed=HEAD")
        done, _ = (own := timing.numbered(name)).run("suite", *words, cache=name)
        searched = RunFolder(own.out / "changed")
        changes = searched.run().changes if searched.has_run else None
        seconds.append(done.seconds)
        lines = changes and changes.reached
        told.append(f"{done.seconds:.0f} s, lines: {lines}, exit {done.code}")
        shutil.rmtree(checkout)
    return Reading(f"{statistics.median(seconds):.0f} s", "; ".join(told))


def _check_out(revert: str, sglang: SGLangSource, top: Path) -> None:
    """A checkout whose commit lacks the fix, and whose files have it."""
    root, unwanted = top / "python", shutil.ignore_patterns("__pycache__")
    shutil.copytree(sglang.root / "sglang", root / "sglang", ignore=unwanted)
    reverted = patched_sources(revert_patches(revert, sglang, keep_guards=False)[1], root)
    fixed = {path: Path(path).read_text("utf-8") for path in reverted}
    for path, text in reverted.items():
        Path(path).write_text(text, "utf-8")
    git = ["git", "-C", str(top), "-c", "user.name=specdiff", "-c", "user.email=specdiff@invalid"]
    for words in (["init"], ["add", "-A"], ["commit", "-m", "base"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    for path, text in fixed.items():
        Path(path).write_text(text, "utf-8")


ROWS = {
    "cold": Row("A default run, nothing cached", _run("default")),
    "cached": Row("The same again", _run("default")),
    "revert": Row("27360 found and shrunk, nothing cached", _run("x", "--revert-pr=27360", "-x")),
    **{
        f"loop-{name}": Row(
            f"{SEARCH_SECONDS} s of histories on `{name}`, nothing cached",
            partial(_histories_in_time, name),
        )
        for name in DEFAULT_BACKENDS
    },
    "cases": Row("Warm cases, one worker", _warm_cases),
    "passes": Row(
        "Small passes on one core, emulated", partial(_rate, (_PASSES, _SMALL, "--cases=400"))
    ),
    "histories": Row(
        "Histories on one core, emulated", partial(_rate, ("--mode=loop", "--cases=30"))
    ),
    "patch": Row("Four histories with a patch, outside their search, emulated", _small_patch),
    "changes": Row("`suite --changed`, the median of five fixes, emulated", _changes),
    "blind": Row(
        f"Reverts found blind in {SEARCH_SECONDS} s by two of three seeds, emulated", _blind
    ),
    "caught": Row("Reverts of FA3, FA4 and TRT-LLM that a default run catches, emulated", _caught),
}
