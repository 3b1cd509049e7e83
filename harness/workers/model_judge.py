"""Plays a history on real classes, and judges it by their plain server."""

import importlib
import json
import operator
import pkgutil
from collections import Counter
from typing import Any

from specdiff.cases.case import Case
from specdiff.cases.features.models import needs_gpu
from specdiff.cases.models.configs import target_config
from specdiff.cases.models.records import NO_OPTION, TARGETS, UNRECORDED
from specdiff.cases.models.tiny import text_of
from specdiff.cases.simplify import reset
from specdiff.cases.validity import HISTORY_FIELDS
from specdiff.harness.backends.record import Backend
from specdiff.harness.cluster.agreement import from_all_ranks
from specdiff.harness.faults import HarnessFault, Refused, Violation
from specdiff.harness.lane import Lane
from specdiff.harness.oracles.model import sensitivity
from specdiff.harness.oracles.model.agreement import (
    SCORED,
    Agreement,
    Bounds,
    Question,
    bound_at,
    control,
)
from specdiff.harness.oracles.model.errors import row_errors
from specdiff.harness.oracles.model.played import Played
from specdiff.harness.oracles.model.same_outputs import QUESTIONS, check_same_outputs
from specdiff.harness.oracles.model.script import ModelScript
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.trace.events import Answered, Ended, Ran
from specdiff.harness.trace.log import Trace, decode, encode
from specdiff.harness.workers.labels import check_graphs, idle_feature
from specdiff.harness.workers.limits import without_a_compiler
from specdiff.harness.workers.messages import Outcome
from specdiff.reference import transformers_models
from specdiff.reports.records import NO_OCCASION

DRIVER = "specdiff.harness.sglang_adapter.models.driver:run"
PLAIN_SERVER = "specdiff.harness.sglang_adapter.models.plain:plain_server"
BLIND = "blind to a lost key"
CONTROL_LENGTH = 24  # at least, so that its largest error is one of many
# The fields that a plain server does not have.
OF_A_HISTORY = (*HISTORY_FIELDS, "requests", "context_len", "execution", "switches", "seed")
_tried: dict[object, str | None] = {}


def judge_model(
    backend: Backend, case: Case, lane: Lane, events: Counter[str], trace: Trace
) -> Outcome:
    if not lane.real and (reason := _beyond_emulation(case)):
        return Outcome("unsupported", message=reason)
    if case.model_config and (reason := _why_it_cannot_be_tiny(backend, case, lane)):
        return Outcome("unsupported", None, "cannot be made tiny", reason)
    script = ModelScript(case)
    current.begin(case, trace)
    trace.listen(played := Played(script, events, place := current.place))
    pkgutil.resolve_name(DRIVER)(backend, script, lane)
    launches = next(event.launches for event in trace.events if isinstance(event, Ended))
    check_graphs(case, launches, [event for event in trace.events if isinstance(event, Ran)])
    idle, stepped = idle_feature(case, trace, lane), any(from_all_ranks(bool(played.steps)))
    outcome = Outcome("pass")
    if place.talks_to_clients and place.requests:
        outcome = _compared(backend, script, played, lane, events)
    if outcome.verdict == "pass" and (idle or not stepped):
        reason = f"the case had no occasion for {idle or 'a verify'}"
        return Outcome("unsupported", None, NO_OCCASION, reason)
    return outcome


def judge_outputs(
    before: str, backend: Backend, case: Case, lane: Lane, events: Counter[str], trace: Trace
) -> Outcome:
    """Compares the plain server's answers with those `before`. Given none, it returns its own."""
    with pkgutil.resolve_name(PLAIN_SERVER)(backend, case, lane) as plain:
        names = sorted(f"{one.is_draft} {name}" for one in plain.checkpoints for name in one.values)
        if not before:
            return Outcome("pass", trace=f"{json.dumps(names)}\n{encode(map(plain, QUESTIONS))}")
        old_names, _, old = before.partition("\n")
        # Weights are seeded by name.
        if not ({*names} <= (others := {*json.loads(old_names)}) or others <= {*names}):
            return Outcome("unsupported", message="parameters have been renamed or fused")
        answers = [event for event in decode(old) if isinstance(event, Answered)]
        check_same_outputs(plain, answers, (case.model, case.draft))
    return Outcome("pass")


def _beyond_emulation(case: Case) -> str | None:
    if needs_gpu(case):
        return f"{case.model} with {case.draft} calls kernels that have no stand-in"
    return without_a_compiler(case)


def _why_it_cannot_be_tiny(backend: Backend, case: Case, lane: Lane) -> str | None:
    """A user's config may not survive the rule. SGLang is at fault if the family's fails too."""
    key = backend.name, reset(case, *OF_A_HISTORY)
    if key not in _tried:
        error = _plain_failure(backend, case, lane)
        recorded = case.replace(model_config="", draft_config="")
        has_record = case.draft in TARGETS[case.model].drafts and case.model != UNRECORDED
        misloaded = isinstance(error, Violation) and error.cause.startswith("wrong weights")
        if error and (misloaded or (has_record and _plain_failure(backend, recorded, lane))):
            raise error
        where = "" if lane.real else " on emulated kernels"
        why = f"once it is tiny, this model does not run{where}: {str(error).splitlines()[0]}"
        _tried[key] = why if error else None
    return _tried[key]


def _plain_failure(backend: Backend, case: Case, lane: Lane) -> Exception | None:
    try:
        with pkgutil.resolve_name(PLAIN_SERVER)(backend, case, lane) as plain:
            sensitivity.outputs_of(plain)
            _in_transformers(case, plain)
    except (Violation, HarnessFault) as error:
        return error
    return None


def _compared(
    backend: Backend, script: ModelScript, played: Played, lane: Lane, events: Counter[str]
) -> Outcome:
    case, agreement = script.case, Agreement(script, played, events)
    longest = max(map(played.text, range(len(case.requests))), key=len)
    longest += sensitivity.prompt_of(max(0, CONTROL_LENGTH - len(longest)))
    seen: dict[str, int] = {}
    with pkgutil.resolve_name(PLAIN_SERVER)(backend, case, lane) as plain:
        bounds = control(plain, longest)
        agreement.check(plain, bounds)
        compared = _check_with_transformers(case, plain, longest[:SCORED], bounds)
        events["prefills compared with transformers"] += compared
        if "lost_key" in case.switches:
            has_draft = case.algorithm != "ngram"
            seen = sensitivity.longest_with_a_lost_key(plain, bounds, has_draft=has_draft)
        if "every_tensor" in case.switches:
            # Agreeing with transformers shows that the target uses its tensors.
            own = (p for p in plain.parameters() if p[0] == "draft" or not compared)
            events["tensors changed"] += sensitivity.check_each_tensor(case, plain, own)
            outputs = list(sensitivity.long_outputs(plain)) if _options(case) else []
    if "every_tensor" in case.switches:
        _check_options(backend, case, lane, outputs)
    pair = f"{case.model} with {case.draft}"
    if blind := [model for model, length in seen.items() if not length]:
        reason = f"{pair} would not show a lost key in the {' or the '.join(blind)}"
        return Outcome("unsupported", None, BLIND, reason)
    sees = " and ".join(f"{length} in the {model}" for model, length in seen.items())
    message = f"{pair} shows one lost key among {sees}" if seen else ""
    return Outcome("pass", message=message, headroom=agreement.headroom)


def _in_transformers(case: Case, plain: Any) -> Any:
    """The target with the same checkpoint, if `transformers` has its class."""
    config, name = target_config(case), TARGETS[case.model].transformers
    name = config["architectures"][0] if name is None else name
    if not (name and hasattr(importlib.import_module("transformers"), name) and plain.checkpoint):
        return None
    try:
        return transformers_models.load(name, text_of(config), plain.checkpoint)
    except transformers_models.LacksTensors as missing:
        message = f"the target has no parameter for {missing}, which transformers' {name} has"
        raise Violation("weights", "missing tensor in the target", message) from None


def _check_with_transformers(case: Case, plain: Any, text: list[int], bounds: Bounds) -> bool:
    """Whether there was a class to compare with."""
    if not (model := _in_transformers(case, plain)):
        return False
    right = transformers_models.logprobs(model, text)
    errors = row_errors(plain(question := Question(text, len(text))).logprobs, right)
    worst, bound = max(errors), bounds.target
    if worst > bound:
        bound = max(bound, bound_at(plain, question, errors.index(worst)))
    if worst > bound:
        detail = f"{worst:.3f} of their spread, where rounding explains {bound:.3f}"
        subject = f"a plain prefill's logits after token {errors.index(worst)} of {len(text)}"
        message = f"{subject} differ from those of transformers' {type(model).__name__} by {detail}"
        raise Violation("numeric", "differs from transformers", message)
    return True


def _options(case: Case) -> dict[str, str]:
    fields = {"model_option": case.model_option, "draft_option": case.draft_option}
    return {field: option for field, option in fields.items() if option != NO_OPTION}


def _check_options(backend: Backend, case: Case, lane: Lane, outputs: list[object]) -> None:
    for field, option in _options(case).items():
        without = case.replace(**{field: NO_OPTION})
        with pkgutil.resolve_name(PLAIN_SERVER)(backend, without, lane) as plain:
            if all(map(operator.eq, sensitivity.long_outputs(plain), outputs)):
                message = f"the case needs {field}={option}, but that changes no output"
                raise Refused(f"{option} never ran", message)
