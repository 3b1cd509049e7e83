"""Plays a history on real classes, and judges it by their plain server."""

import importlib
import pkgutil
from collections import Counter
from typing import Any

from specdiff.cases.case import Case
from specdiff.cases.features.models import needs_gpu
from specdiff.cases.models.configs import target_config
from specdiff.cases.models.records import NO_OPTION, TARGETS
from specdiff.cases.models.tiny import text_of
from specdiff.harness.backends.record import Backend
from specdiff.harness.faults import HarnessFault, Refused, Violation
from specdiff.harness.lane import Lane
from specdiff.harness.oracles.evidence import feature_without_occasion
from specdiff.harness.oracles.model import sensitivity
from specdiff.harness.oracles.model.agreement import SCORED, Agreement, Bounds, Question, control
from specdiff.harness.oracles.model.errors import row_errors
from specdiff.harness.oracles.model.played import Played
from specdiff.harness.oracles.model.script import ModelScript
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.trace.events import Ended, Ran
from specdiff.harness.trace.log import Trace
from specdiff.harness.workers.labels import check_graphs
from specdiff.harness.workers.limits import without_a_compiler
from specdiff.harness.workers.messages import Outcome
from specdiff.reference import transformers_models
from specdiff.reports.records import NO_OCCASION

DRIVER = "specdiff.harness.sglang_adapter.models.driver:run"
PLAIN_SERVER = "specdiff.harness.sglang_adapter.models.plain:plain_server"
BLIND = "blind to a lost key"
CONTROL_LENGTH = 24  # at least, so that its largest error is one of many
_tried: dict[object, str | None] = {}


def judge_model(
    backend: Backend, case: Case, lane: Lane, events: Counter[str], trace: Trace
) -> Outcome:
    if needs_gpu(case) and not lane.real:
        reason = f"{case.model} with {case.draft} calls kernels that have no stand-in"
        return Outcome("unsupported", message=reason)
    if reason := without_a_compiler(case) if not lane.real else None:
        return Outcome("unsupported", message=reason)
    if case.model_config and (reason := _why_it_cannot_be_tiny(backend, case, lane)):
        return Outcome("unsupported", None, "cannot be made tiny", reason)
    script = ModelScript(case)
    trace.listen(played := Played(script, events))
    current.begin(case, trace)
    pkgutil.resolve_name(DRIVER)(backend, script, lane)
    launches = next(event.launches for event in trace.events if isinstance(event, Ended))
    check_graphs(case, launches, [event for event in trace.events if isinstance(event, Ran)])
    idle = feature_without_occasion(case, trace.events, lane.architecture if lane.real else "")
    outcome = _compared(backend, script, played, lane, events)
    if outcome.verdict == "pass" and (idle or not played.steps):
        reason = f"the case had no occasion for {idle or 'a verify'}"
        return Outcome("unsupported", None, NO_OCCASION, reason)
    return outcome


def _why_it_cannot_be_tiny(backend: Backend, case: Case, lane: Lane) -> str | None:
    """Nothing shows that a user's config was ever right once tiny, unless a plain server runs it."""
    key = backend.name, case.model_config, case.draft_config, case.draft, case.page_size
    if key not in _tried:
        try:
            with pkgutil.resolve_name(PLAIN_SERVER)(backend, case, lane) as plain:
                sensitivity.outputs_of(plain)
            _tried[key] = None
        except (Violation, HarnessFault) as error:
            if isinstance(error, Violation) and error.oracle == "weights":
                raise
            where = "" if lane.real else " on emulated kernels"
            _tried[key] = (
                f"once it is tiny, not even a plain server runs this model{where}: {error}"
            )
    return _tried[key]


def _compared(
    backend: Backend, script: ModelScript, played: Played, lane: Lane, events: Counter[str]
) -> Outcome:
    case, agreement = script.case, Agreement(script, played, events)
    longest = max(map(played.text, range(len(case.requests))), key=len)
    longest += sensitivity.prompt_of(max(0, CONTROL_LENGTH - len(longest)))
    seen: dict[str, int] = {}
    with pkgutil.resolve_name(PLAIN_SERVER)(backend, case, lane) as plain:
        bounds = control(plain, longest)
        compared = _check_with_transformers(case, plain, longest[:SCORED], bounds)
        events["prefills compared with transformers"] += compared
        agreement.check(plain, bounds)
        if "lost_key" in case.switches:
            has_draft = case.algorithm != "ngram"
            seen = sensitivity.longest_with_a_lost_key(plain, bounds, has_draft=has_draft)
        if "every_tensor" in case.switches:
            # Agreeing with transformers shows that the target uses its tensors.
            own = (p for p in plain.parameters() if p[0] == "draft" or not compared)
            events["tensors changed"] += sensitivity.check_each_tensor(case, plain, own)
            outputs = sensitivity.outputs_of(plain, length=sensitivity.LENGTHS[0])
    if "every_tensor" in case.switches:
        _check_options(backend, case, lane, outputs)
    pair = f"{case.model} with {case.draft}"
    if blind := [model for model, length in seen.items() if not length]:
        reason = f"{pair} would not show a lost key in the {' or the '.join(blind)}"
        return Outcome("unsupported", None, BLIND, reason)
    sees = " and ".join(f"{length} in the {model}" for model, length in seen.items())
    message = f"{pair} shows one lost key among {sees}" if seen else ""
    return Outcome("pass", message=message, headroom=min(agreement.headroom, 1e9))


def _check_with_transformers(case: Case, plain: Any, text: list[int], bounds: Bounds) -> bool:
    """Whether `transformers` has the class."""
    config, name = target_config(case), TARGETS[case.model].transformers
    name = config["architectures"][0] if name is None else name
    if not (name and plain.checkpoint and hasattr(importlib.import_module("transformers"), name)):
        return False
    try:
        model = transformers_models.load(name, text_of(config), plain.checkpoint)
    except transformers_models.LacksTensors as missing:
        message = f"the target has no parameter for {missing}, which transformers' {name} has"
        raise Violation("weights", "missing tensor in the target", message) from None
    right = transformers_models.logprobs(model, text)
    errors = row_errors(plain(Question(text, len(text))).logprobs, right)
    if not (worst := max(errors)) <= bounds.target:
        detail = f"{worst:.3f} of their spread, where rounding explains {bounds.target:.3f}"
        subject = f"a plain prefill's logits after token {errors.index(worst)}"
        message = f"{subject} differ from those of transformers' {name} by {detail}"
        raise Violation("numeric", "differs from transformers", message)
    return True


def _check_options(backend: Backend, case: Case, lane: Lane, outputs: object) -> None:
    for field in ("model_option", "draft_option"):
        if (option := getattr(case, field)) != NO_OPTION:
            without = case.replace(**{field: NO_OPTION})
            with pkgutil.resolve_name(PLAIN_SERVER)(backend, without, lane) as plain:
                if sensitivity.outputs_of(plain, length=sensitivity.LENGTHS[0]) == outputs:
                    message = f"the case needs {field}={option}, but that changes no output"
                    raise Refused(f"{option} never ran", message)
