"""Sends a history's requests and aborts at their ticks."""

from array import array
from typing import Any

from sglang.srt.managers.io_struct import AbortReq, TokenizedGenerateReqInput
from sglang.srt.sampling.sampling_params import SamplingParams

from specdiff.cases.features.asks import likeliest_token
from specdiff.cases.features.disaggregation import clock_jumps
from specdiff.cases.features.operations import messages_by_tick
from specdiff.cases.layout import Place
from specdiff.harness.cluster.calls import Tick
from specdiff.harness.cluster.network import HOST
from specdiff.harness.names import call
from specdiff.harness.oracles.history.requests import TOP_LOGPROBS, Requests
from specdiff.harness.sglang_adapter.loop.bootstrap import PORT
from specdiff.harness.sglang_adapter.loop.model_files import text_of
from specdiff.harness.sglang_adapter.loop.request_ids import request_id

# Ticks without a batch, after the last scripted event, that mean the scheduler has stopped.
IDLE_TICKS = 3
TICKS_AFTER_A_JUMP = 60  # A decode server holds a failed transfer's slots for 30.
MASK_WIDTH = 4  # SGLang returns masks only under a finite top_k.
_MASKS = {"return_sampling_mask": True, "sampling_logprobs_mode": "support"}


class Client:
    def __init__(self, script: Requests, place: Place) -> None:
        self._script, self._place = script, place
        self._idle = 0
        self.reqs: dict[int, Any] = {}
        requests = script.case.requests
        ticks = (max(request.arrives, request.abort) for request in requests)
        self._last_event = max(*ticks, *messages_by_tick(script.case), 0)
        # A tick that runs a batch advances a token or more, or follows a retraction.
        self._last_tick = self._last_event + 4 * len(requests) * script.case.context_len
        self._last_tick += TICKS_AFTER_A_JUMP * len(clock_jumps(script.case))

    def messages(self, tick: int, tokenizer: Any) -> list[Any]:
        numbered = [(index, self._script.case.requests[index]) for index in self._place.requests]
        arriving = [self._generate(i, tokenizer) for i, r in numbered if r.arrives == tick]
        aborted = [i for i, request in numbered if request.abort and request.abort == tick]
        return arriving + [call(AbortReq, rid=request_id(i)) for i in aborted]

    def report(self, tick: int, *, busy: bool) -> Tick:
        """For the coordinator, which tells several ranks when they are done."""
        return Tick(busy or tick < self._last_event, tick >= self._last_tick)

    def is_done(self, tick: int, *, busy: bool) -> bool:
        self._idle = 0 if busy or tick < self._last_event else self._idle + 1
        return self._idle >= IDLE_TICKS or tick >= self._last_tick

    def min_tokens(self, index: int) -> int:
        return self._script.choosings[index].min_tokens

    def _generate(self, index: int, tokenizer: Any) -> Any:
        asks, sampling = self._script.case.requests[index].asks, self._sampling(index)
        sampling.normalize(tokenizer)
        unused = ("input_text", "input_embeds", "mm_inputs", "token_type_ids", "token_ids_logprob")
        return call(
            TokenizedGenerateReqInput,
            dict.fromkeys(unused),
            rid=request_id(index),
            input_ids=array("q", self._script.prompts[index]),
            sampling_params=sampling,
            return_logprob="logprobs" in asks,
            logprob_start_len=0 if self._script.asks_prompt_logprobs(index) else -1,
            top_logprobs_num=TOP_LOGPROBS if "logprobs" in asks else 0,
            return_hidden_states="hidden_states" in asks,
            stream=True,
            **_MASKS if self._script.asks_masks(index) else {},
            **self._room(index) if self._place.role != "whole" else {},
        )

    def _room(self, index: int) -> dict[str, object]:
        """What a router adds, so that the two servers' requests find each other."""
        room = self._place.room(index)
        return {"bootstrap_host": HOST, "bootstrap_port": PORT, "bootstrap_room": room}

    def _sampling(self, index: int) -> Any:
        request, stop = self._script.case.requests[index], self._script.stops[index]
        choosing = self._script.choosings[index]
        by_text = "stop_text" in request.asks
        return call(
            SamplingParams,
            **likeliest_token(request.asks),
            **{"top_k": MASK_WIDTH} if self._script.asks_masks(index) else {},
            max_new_tokens=request.limit or None,
            min_new_tokens=choosing.min_tokens,
            stop=text_of(stop) if by_text else None,
            stop_token_ids=stop if stop and (choosing.min_tokens or not by_text) else None,
            frequency_penalty=choosing.frequency,
            presence_penalty=choosing.presence,
            repetition_penalty=choosing.repetition,
            logit_bias={str(token): bias for token, bias in choosing.bias} or None,
            regex=self._script.regex(index),
        )
