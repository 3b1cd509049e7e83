"""The plain server: the same models with no graph, chunk or cache, and one request at a time."""

from array import array
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import torch
from sglang.srt.managers.io_struct import BatchTokenIDOutput, TokenizedGenerateReqInput
from sglang.srt.sampling.sampling_params import SamplingParams
from torch import Tensor

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case, Request
from specdiff.cases.histories import smallest_pool
from specdiff.cases.models.histories import MODEL_FIELDS
from specdiff.cases.models.records import TARGETS
from specdiff.cases.models.tiny import VOCAB_SIZE
from specdiff.harness.backends.record import Backend
from specdiff.harness.cluster.processes import alone
from specdiff.harness.faults import Violation, under_test
from specdiff.harness.hooks import Function, installed, replace, setting, wrap
from specdiff.harness.kernels.taps import untapped
from specdiff.harness.lane import Lane
from specdiff.harness.names import Name, call
from specdiff.harness.oracles.model.agreement import ROUNDED, Question
from specdiff.harness.oracles.model.played import check_loaded
from specdiff.harness.oracles.model.sensitivity import (
    CHANGED,
    LOST_KEYS,
    MAGNIFIED,
    RELOADED,
    LoadsOnlyOnce,
)
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.features.record import SCHEDULER
from specdiff.harness.sglang_adapter.loop.emulation import emulation
from specdiff.harness.sglang_adapter.loop.request_ids import request_id
from specdiff.harness.sglang_adapter.loop.scheduler_state import hidden_states_in
from specdiff.harness.sglang_adapter.models.loading import Checkpoint
from specdiff.harness.sglang_adapter.models.outputs import RUNNER, Outputs
from specdiff.harness.sglang_adapter.models.server import hooked, serving
from specdiff.harness.sglang_adapter.models.weights import EMBEDDING, Seeding, normal, seeded
from specdiff.harness.trace.events import COLUMNS, Answered, Computed, Event, Loaded
from specdiff.harness.trace.log import Trace
from specdiff.harness.transfers import wait_for

ROOM = 96  # tokens of context beyond the history's
MOST_TICKS = 8
FAR = -64  # A head that only adds to a draft's logits then chooses another token.
_EXIT = Name(f"{SCHEDULER}.gracefully_exit")
_SENDER = "sglang.srt.managers.scheduler_components.output_sender:SenderWrapper.send_output"


class PlainServer:
    """Answers each question by running SGLang's event loop until the request has ended."""

    def __init__(self, case: Case, lane: Lane, seeding: Seeding) -> None:
        self.case, self.device, self.outputs = case, lane.device, Outputs(lane.device)
        self.checkpoints: list[Checkpoint] = []
        self.seeding = seeding
        self.scheduler: Any = None
        self.inbox: list[Any] = []
        self.sent: list[Any] = []
        self.batches: list[Computed] = []
        self.change, self.ticks = "", 0
        self._answers: dict[str, Answered] = {}

    def indices(self, reqs: Iterable[Any]) -> list[int]:
        return [0 for _ in reqs]

    @cached_property
    def checkpoint(self) -> dict[str, Tensor]:
        """The target's, if its layout is known."""
        target = self.checkpoints[0]
        return {} if target.layout.names is None else dict(target.tensors())

    def parameters(self) -> list[tuple[str, str]]:
        """Those of the target and the first draft, if their checkpoints' layouts are known."""
        return [
            ("draft" if own.is_draft else "target", name)
            for own in self.checkpoints[:2]
            for name in (own.own() if own.layout.names is not None else ())
        ]

    def __call__(self, question: Question) -> Answered:
        if (key := str(question)) not in self._answers:
            self.inbox, self.sent, self.batches = [self._request(question)], [], []
            self.change, self.ticks = question.change, 0
            with (
                self._changed(question.change),
                _in_the_plain_server(),
                setting(_EXIT, False, on=self.scheduler),
            ):
                self.scheduler.run_event_loop()
            self._answers[key] = self._answer(question)
        return self._answers[key]

    def _request(self, question: Question) -> Any:
        limit = 1 + question.drafts
        sampling = call(SamplingParams, temperature=0, max_new_tokens=limit, ignore_eos=True)
        sampling.normalize(None)
        scoring = question.scored > 0
        return call(
            TokenizedGenerateReqInput,
            dict.fromkeys(("input_text", "input_embeds", "mm_inputs", "token_type_ids")),
            rid=request_id(0),
            input_ids=array("q", question.prompt),
            sampling_params=sampling,
            return_logprob=scoring,
            logprob_start_len=len(question.prompt) - question.scored if scoring else -1,
            top_logprobs_num=0,
            token_ids_logprob=list(range(VOCAB_SIZE)) if scoring else None,
            return_hidden_states="hidden_states" in self.case.asks and not question.drafts,
            stream=False,
        )

    def _answer(self, question: Question) -> Answered:
        ending = self.sent[-1].finished_reasons[0] if self.sent else None
        if not ending or ending.get("type") == "abort":
            message = f"a plain server does not answer a prompt of {len(question.prompt)} tokens"
            raise Violation("tokens", "no plain answer", f"{message}: {ending or 'it never ends'}")
        output, logprobs = self.sent[-1], []
        if (
            question.scored
        ):  # The first entry stands for the token before those that were asked for.
            logprobs = [*output.input_token_ids_logprobs_val[0][1:]]
            logprobs.append(output.output_token_ids_logprobs_val[0][0])
        hidden = [
            row[:COLUMNS].tolist() for rows in hidden_states_in(output, 0)[:1] for row in rows
        ]
        return Answered(question.prompt, question.change, logprobs, hidden, self.batches)

    def _changed(self, change: str) -> AbstractContextManager[object]:
        if change.startswith(ROUNDED):
            named = self.checkpoints[0].model.named_parameters()
            weight = next(parameter for name, parameter in named if EMBEDDING.search(name)).data
            flips = normal(change, weight.shape, weight.device) > 0
            return _holding(weight, (weight.view(torch.int16) ^ flips).view(weight.dtype))
        if not change.startswith((CHANGED, MAGNIFIED, RELOADED)):
            return nullcontext()
        _, model, name = change.split()
        checkpoint = self.checkpoints[model == "draft"]
        if change.startswith(RELOADED):
            return _reloaded(checkpoint, name)
        factor = FAR if change.startswith(MAGNIFIED) else 1
        held = checkpoint.held().get(name)
        return nullcontext() if held is None else _holding(held.data, _other(held.data, factor))


@contextmanager
def _in_the_plain_server() -> Iterator[None]:
    try:
        with under_test():
            yield
    except Violation as violation:
        note = "this is in the plain server, whose requests come alone and ask for prompt logprobs"
        violation.args = (f"{violation}\n{note}",)
        raise


def _other(value: Tensor, factor: float = 1) -> Tensor:
    if not value.is_floating_point():
        return value.flip(0)
    noise = normal("other", value.shape, value.device)
    return (factor * (value * (1 + 0.5 * noise) - noise.abs() * value.abs().mean())).to(value.dtype)


@contextmanager
def _reloaded(checkpoint: Checkpoint, name: str) -> Iterator[None]:
    changed = {name: _other(checkpoint.values[name], FAR)}
    try:
        checkpoint.model.load_weights(checkpoint.tensors(changed))
    except Exception as error:
        raise LoadsOnlyOnce from error
    yield
    checkpoint.model.load_weights(checkpoint.tensors())


@contextmanager
def _holding(tensor: Tensor, value: Tensor) -> Iterator[None]:
    before = tensor.clone()
    tensor.copy_(value)
    wait_for(tensor.device.type)
    yield
    tensor.copy_(before)
    wait_for(tensor.device.type)


@wrap(f"{SCHEDULER}.process_input_requests", must_run=True)
def _receiving(process: Function, scheduler: Any, received: list[Any]) -> None:
    plain = current.history
    messages, plain.inbox, plain.ticks = plain.inbox, [], plain.ticks + 1
    process(scheduler, messages)


@wrap(f"{SCHEDULER}.get_next_batch_to_run", must_run=True)
def _planning(get_plan: Function, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
    plain, plan = current.history, get_plan(scheduler, *args, **kwargs)
    answered = plain.sent and not plan.batch_to_run
    setting(_EXIT, bool(answered or plain.ticks > MOST_TICKS), on=scheduler)
    return plan


@wrap(f"{SCHEDULER}.run_batch")
def _running(run_batch: Function, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
    plain = current.history
    plain.outputs.clear()
    wait_for(plain.device)
    result = run_batch(scheduler, *args, **kwargs)
    wait_for(plain.device)
    plain.batches += plain.outputs.computed([0])
    return result


@wrap(f"{RUNNER}.forward")
def _losing_a_key(forward: Function, runner: Any, batch: Any, *args: Any, **kwargs: Any) -> Any:
    """The key of the prompt's last token but one goes to slot 0, which only padding reads."""
    plain, algorithm = current.history, ALGORITHMS[current.case.algorithm]
    if plain.change not in LOST_KEYS.values() or plain.batches:
        return forward(runner, batch, *args, **kwargs)
    in_draft = plain.change == LOST_KEYS["draft"] and not algorithm.shares_layers
    if in_draft and algorithm.drafts_blocks:  # Its keys are made from the target's states.
        result = forward(runner, batch, *args, **kwargs)
        with torch.inference_mode():
            result.logits_output.hidden_states[-2] = 0
        return result
    if runner.is_draft_worker != in_draft:
        return forward(runner, batch, *args, **kwargs)
    batch.out_cache_loc = batch.out_cache_loc.clone()
    batch.out_cache_loc[-2] = 0
    with _emptying_a_key.apply():  # Some pools' slots have been looked up already.
        return forward(runner, batch, *args, **kwargs)


@wrap("sglang.srt.layers.radix_attention:RadixAttention.forward")
def _emptying_a_key(
    attend: Function, layer: Any, q: Tensor, k: Any, v: Any, *args: Any, **more: Any
) -> Any:
    layered = current.case.algorithm == "multi_layer"
    for rows in (k, v) if (layer.sliding_window_size or 0) > 0 or layered else ():
        if torch.is_tensor(rows):
            rows[-2] = 0
    return attend(layer, q, k, v, *args, **more)


def _send(sender: object, output: Any, recv_obj: object = None) -> None:
    if isinstance(output, BatchTokenIDOutput):
        current.history.sent.append(output)


_HOOKS = (_receiving, _planning, _running, _losing_a_key, replace(_SENDER, _send))


def _plainest(case: Case) -> Case:
    asks = tuple(case.asks & {"hidden_states"})
    kept = ("mode", "algorithm", "topk", "steps", "draft_tokens", "page_size", "dtype")
    # A ragged draft has one more head.
    models = {name: getattr(case, name) for name in (*kept, *MODEL_FIELDS, "ragged", "compact")}
    plain = Case(
        **models,
        requests=(Request(1, asks=asks),),
        context_len=case.context_len + ROOM + 4 * case.draft_tokens,
        overlap=ALGORITHMS[case.algorithm].shares_layers,  # That worker runs no other way.
        switches=("no_radix_cache",),
    )
    return plain.replace(pool=max(2 * smallest_pool(plain), TARGETS[case.model].least_pool))


@contextmanager
def plain_server(
    backend: Backend, case: Case, lane: Lane, seeding: Seeding = seeded
) -> Iterator[PlainServer]:
    """Its scheduler's events stay out of the history's trace."""

    def listen(event: Event) -> None:
        if isinstance(event, Loaded):
            check_loaded(event, case.draft)

    (trace := Trace()).listen(listen)
    current.begin(plainest := _plainest(case), trace)
    current.play(plain := PlainServer(plainest, lane, seeding))
    with alone(), ExitStack() as stack:
        stack.enter_context(installed(() if lane.real else emulation(lane.architecture, "eager")))
        stack.enter_context(hooked(plainest, lane))
        stack.enter_context(installed(_HOOKS))
        stack.enter_context(untapped())
        with _in_the_plain_server():
            plain.scheduler = stack.enter_context(serving(backend, plainest, lane))
        yield plain
