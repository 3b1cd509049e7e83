"""For each family of case: calls its driver, and applies its oracles."""

import pkgutil
from collections import Counter

import torch

from specdiff.cases.case import Case
from specdiff.harness.backends.record import Backend
from specdiff.harness.device.sightings import Sighting, watching
from specdiff.harness.faults import Violation
from specdiff.harness.lane import Lane
from specdiff.harness.observation import Observation
from specdiff.harness.oracles.attention.groups import grouped
from specdiff.harness.oracles.attention.numeric import judge_errors, measure_errors
from specdiff.harness.oracles.attention.states import check_states
from specdiff.harness.oracles.attention.visibility import any_wrong_key, check_visibility
from specdiff.harness.oracles.attention.writes import (
    any_wrong_write,
    check_index_keys,
    check_writes,
)
from specdiff.harness.oracles.history.judge import Judge
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.oracles.sampling.judge import check_sampling
from specdiff.harness.oracles.sampling.trials import Trials
from specdiff.harness.transfers import to_host
from specdiff.harness.workers.labels import false_of_history, false_of_pass, false_of_switches
from specdiff.harness.workers.limits import (
    beyond_emulation,
    beyond_memory,
    beyond_rounding,
    without_a_compiler,
)
from specdiff.harness.workers.messages import Outcome
from specdiff.harness.workload import Workload
from specdiff.reports.records import NEEDS_NO_GRAPH

LOOP_DRIVER = "specdiff.harness.sglang_adapter.loop.driver:run"
SAMPLING_DRIVER = "specdiff.harness.sglang_adapter.sampling:run"
REAL_TRIALS, EMULATED_TRIALS = 4096, 64
NO_STEP = "every request ended in its prefill, so the history had no graph to replay"
NO_SMALL_BATCH = "no batch of this history had the size of one of its graphs"
NO_PREFILL_GRAPH = "no prefill of this history was sure to fit one of its graphs"


def judge_pass(backend: Backend, case: Case, lane: Lane, events: Counter[str]) -> Outcome:
    slow = None if lane.real else beyond_emulation(backend.serving(case).name, case)
    if reason := slow or beyond_rounding(case) or beyond_memory(case, lane):
        return Outcome("unsupported", message=reason)
    workload = Workload(case, torch.device(lane.device))
    with watching() as seen:
        observation = pkgutil.resolve_name(backend.driver)(backend, workload, lane)
    headroom = apply_oracles(workload, observation)
    untrue = false_of_pass(backend, case, seen, graphed=case.execution == "graph")
    if untrue := untrue or false_of_switches(case, seen):
        return Outcome("error", None, untrue, untrue)
    return Outcome("pass", headroom=headroom)


def apply_oracles(workload: Workload, observation: Observation) -> float:
    """Applies the oracles, the most telling first. Returns the numeric headroom."""
    groups = grouped(workload)
    # One wait serves all three. Only a case that fails pays for finding out where.
    flags = any_wrong_write(workload, observation), any_wrong_key(workload, observation, groups)
    measured = measure_errors(workload, observation, groups)
    wrong_write, wrong_key, errors = to_host([*flags, measured])
    if observation.changed_inputs or wrong_write:
        check_writes(workload, observation)
    check_index_keys(workload, observation)
    if wrong_key.any():
        check_visibility(workload, observation, groups)
    headroom = judge_errors(workload, errors)
    if workload.states:
        headroom = min(headroom, check_states(workload.states, observation.states))
    if (dtype := observation.outputs[0].dtype) != workload.dtype:
        raise Violation("output", "output type", f"the output is {dtype}, not {workload.dtype}")
    return headroom


def judge_history(backend: Backend, case: Case, lane: Lane, events: Counter[str]) -> Outcome:
    if not lane.real and (reason := without_a_compiler(case)):
        return Outcome("unsupported", message=reason)
    script = Script(case)
    judge = Judge(script, events)
    with watching() as seen:
        pkgutil.resolve_name(LOOP_DRIVER)(backend, script, lane, judge)
    if untrue := false_of_history(backend, case, seen, judge.batches):
        return Outcome("error", None, untrue, untrue)
    if case.execution == "graph" and all(sighting.mode == "EXTEND" for sighting in seen):
        return Outcome("unsupported", None, NEEDS_NO_GRAPH, NO_STEP)
    if case.may_lack_graphs and not any(s.replayed and s.mode != "EXTEND" for s in seen):
        return Outcome("unsupported", None, NEEDS_NO_GRAPH, NO_SMALL_BATCH)
    if case.prefill_graph and Sighting("EXTEND", replayed=True) not in seen:
        return Outcome("unsupported", None, NEEDS_NO_GRAPH, NO_PREFILL_GRAPH)
    return Outcome("pass")


def judge_sampling(backend: Backend, case: Case, lane: Lane, events: Counter[str]) -> Outcome:
    if not (lane.real or case.rejection):
        return Outcome("unsupported", message="the tree sampler is a CUDA binary, with no stand-in")
    trials = Trials(case, REAL_TRIALS if lane.real else EMULATED_TRIALS)
    check_sampling(trials, pkgutil.resolve_name(SAMPLING_DRIVER)(backend, trials, lane))
    return Outcome("pass")
