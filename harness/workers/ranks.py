"""Performs a job on each rank of its history, and makes one outcome of theirs."""

import importlib
import pkgutil
import signal
from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from specdiff.cases.layout import Place, places_of
from specdiff.cases.ranks import ONLY_EMULATED
from specdiff.harness.cluster.processes import ORACLE, Died, play_ranks
from specdiff.harness.device.before_fork import cuda_has_started
from specdiff.harness.lane import Lane
from specdiff.harness.workers.loading import LOOP_MODULE
from specdiff.harness.workers.messages import Job, Outcome
from specdiff.reports.records import NO_OCCASION

_NO_FORK = "importing this SGLang starts CUDA, so a second server cannot be forked"
_SCRATCH = "specdiff.harness.sglang_adapter.loop.model_files:scratch"


def on_each_rank(job: Job, lane: Lane, perform: Callable[[Job, Lane], Outcome]) -> Outcome:
    if lane.real and job.case.needs_several_gpus:
        return Outcome("unsupported", message=ONLY_EMULATED)
    if lane.real and cuda_has_started():
        return Outcome("unsupported", message=_NO_FORK)
    places = places_of(job.case)
    if not lane.real:
        importlib.import_module(LOOP_MODULE)  # Else each rank would, in each history.
    pkgutil.resolve_name(_SCRATCH)()  # One folder for them all.

    def play(place: Place) -> Outcome:
        own = replace(job, case=place.case)
        if job.task in ("record", "locate", "debug") and place.index != job.rank:
            own = replace(own, task="check")
        return perform(own, lane)

    try:
        outcomes = play_ranks(places, play, _ends_the_history)
    except Died as death:
        code = death.exit_code
        how = signal.Signals(-code).name if code < 0 else f"exit code {code}"
        message = f"{death.place} died with {how}"
        return Outcome("crash", "crash", how, message, rank=death.place.index)
    return _merged(outcomes, places)


def _ends_the_history(outcome: Outcome) -> bool:
    return outcome.verdict != "pass" and outcome.cause != NO_OCCASION


def _merged(outcomes: dict[int, Outcome], places: list[Place]) -> Outcome:
    rank = next((rank for rank, own in outcomes.items() if _ends_the_history(own)), 0)
    outcome, events, arcs = outcomes[rank], Counter[str](), defaultdict(set)
    for index, own in outcomes.items():
        place = places[index]
        events.update(own.events if place.is_last_stage and index == place.twins[0] else {})
        for file, taken in own.arcs.items():
            arcs[file].update(taken)
    if outcome.failed and outcome.oracle != ORACLE:
        outcome = replace(outcome, message=f"on {places[rank]}, {outcome.message}")
    merged = {file: sorted(taken) for file, taken in arcs.items()}
    return replace(outcome, rank=rank, events=dict(events), arcs=merged)
