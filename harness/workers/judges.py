"""For each family of case: calls its driver, and applies its oracles."""

import pkgutil
from collections import ChainMap, Counter
from itertools import chain

import torch

from specdiff.cases.case import Case
from specdiff.harness.backends.record import Backend
from specdiff.harness.cluster.agreement import from_all_ranks
from specdiff.harness.device.launches import watching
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
from specdiff.harness.oracles.history.transfers import cache_hits, check_timeout, check_transfers
from specdiff.harness.oracles.sampling.judge import check_sampling
from specdiff.harness.oracles.sampling.trials import Trials
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.trace.events import Ended, Ran
from specdiff.harness.trace.log import Trace
from specdiff.harness.transfers import to_host
from specdiff.harness.workers.labels import idle_feature, label_mismatch, label_mismatch_in_pass
from specdiff.harness.workers.limits import (
    beyond_emulation,
    beyond_memory,
    beyond_rounding,
    without_a_compiler,
)
from specdiff.harness.workers.messages import Outcome
from specdiff.harness.workers.racing import check_with_stalls
from specdiff.harness.workload import Workload
from specdiff.reports.records import NO_OCCASION

LOOP_DRIVER = "specdiff.harness.sglang_adapter.loop.driver:run"
SAMPLING_DRIVER = "specdiff.harness.sglang_adapter.sampling:run"
REAL_TRIALS, EMULATED_TRIALS = 4096, 64
NO_STEP = "every request ended in its prefill, so the history had no graph to replay"
NO_TRANSFER = "no request of this history reached the decode server's batch"
NO_SMALL_BATCH = "no batch of this history had the size of one of its graphs"
NO_PREFILL_GRAPH = "no prefill of this history was sure to fit one of its graphs"


def judge_pass(
    backend: Backend, case: Case, lane: Lane, events: Counter[str], trace: Trace
) -> Outcome:
    slow = None if lane.real else beyond_emulation(backend.serving(case).name, case)
    if reason := slow or beyond_rounding(case) or beyond_memory(case, lane):
        return Outcome("unsupported", message=reason)
    workload = Workload(case, torch.device(lane.device))
    current.begin(case, trace)
    with watching() as seen:
        observation = pkgutil.resolve_name(backend.driver)(backend, workload, lane)
    headroom = apply_oracles(workload, observation)
    if mismatch := label_mismatch_in_pass(backend, case, seen, graphed=case.execution == "graph"):
        return Outcome("error", None, mismatch, mismatch)
    return _without_occasion(case, trace, lane) or Outcome("pass", headroom=headroom)


def _without_occasion(case: Case, trace: Trace, lane: Lane) -> Outcome | None:
    name = idle_feature(case, trace, lane)
    reason = NO_PREFILL_GRAPH if name == "prefill_graph" else f"the case had no occasion for {name}"
    return Outcome("unsupported", None, NO_OCCASION, reason) if name else None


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


def judge_history(
    backend: Backend, case: Case, lane: Lane, events: Counter[str], trace: Trace
) -> Outcome:
    if not lane.real and (reason := without_a_compiler(case)):
        return Outcome("unsupported", message=reason)
    script = Script(case)
    current.begin(case, trace)
    trace.listen(Judge(script, events, current.place))
    pkgutil.resolve_name(LOOP_DRIVER)(backend, script, lane)
    seen = next(event.launches for event in trace.events if isinstance(event, Ended))
    batches = [event for event in trace.events if isinstance(event, Ran)]
    # A first stage has no draft, and its backend is the last one's.
    if current.place.is_last_stage and (mismatch := label_mismatch(backend, case, seen, batches)):
        return Outcome("error", None, mismatch, mismatch)
    if case.disaggregated:
        check_timeout(current.place, trace.events)
        check_transfers(case, trace.events, ChainMap(*from_all_ranks(cache_hits(trace.events))))
    if lane.real and case.overlap and not case.has_peers:
        check_with_stalls(backend, script, lane)
        events["played with stalls"] += 1
    unexercised = _without_occasion(case, trace, lane)
    seen = list(chain.from_iterable(from_all_ranks(seen)))
    if case.disaggregated and not any(from_all_ranks("requests taken up" in events)):
        return Outcome("unsupported", None, NO_OCCASION, NO_TRANSFER)
    if case.execution == "graph" and all(one.mode in ("EXTEND", "IDLE") for one in seen):
        return Outcome("unsupported", None, NO_OCCASION, NO_STEP)
    if case.may_lack_graphs and not any(s.replayed and s.mode != "EXTEND" for s in seen):
        return Outcome("unsupported", None, NO_OCCASION, NO_SMALL_BATCH)
    return unexercised or Outcome("pass")


def judge_sampling(
    backend: Backend, case: Case, lane: Lane, events: Counter[str], trace: Trace
) -> Outcome:
    if not (lane.real or case.rejection):
        return Outcome("unsupported", message="the tree sampler is a CUDA binary, with no stand-in")
    trials = Trials(case, REAL_TRIALS if lane.real else EMULATED_TRIALS)
    check_sampling(trials, pkgutil.resolve_name(SAMPLING_DRIVER)(backend, trials, lane))
    return Outcome("pass")
