"""Checks the logprobs and hidden states that come with a request's tokens."""

from collections import Counter

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.requests import TOP_LOGPROBS
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Sent
from specdiff.harness.trace.suspect import Suspect

# SGLang works in float32, from logits that are exact. Those of two rows differ by far more.
LOGPROB_TOLERANCE = 1e-4


def wrong_output(request: int, cause: str, detail: str, field: str, tick: int = -1) -> Violation:
    suspect = Suspect("output", request, field=field, tick=tick)
    return Violation("tokens", cause, f"request {request}{detail}", suspect=suspect)


def check_extras(
    script: Script, message: Sent, outputs: int, counts: Counter[str], *, prefills: bool
) -> None:
    """`outputs` counts the request's tokens, with those of this message.

    Only a server that `prefills` knows a prompt's logprobs.
    """
    asks = script.case.requests[message.request].asks
    if not outputs:  # A request that is limited to no token gets a placeholder.
        return
    if "logprobs" in asks:
        _check_logprobs(script, message, outputs)
        counts["logprobs"] += len(message.tokens)
    if prefills and script.asks_prompt_logprobs(message.request) and outputs == len(message.tokens):
        _check_prompt_logprobs(script, message)
    if "hidden_states" in asks:
        _check_hidden_states(script, message, outputs)
        counts["hidden states"] += len(message.tokens)


def _check_logprobs(script: Script, message: Sent, outputs: int) -> None:
    request, count = message.request, len(message.tokens)
    if len(message.logprobs) != count:
        detail = f"was sent {len(message.logprobs)} logprobs with {count} tokens"
        raise wrong_output(request, "missing logprobs", f" {detail}", "logprobs")
    for index, token, sent in zip(
        range(outputs - count, outputs), message.tokens, message.logprobs, strict=True
    ):
        logits = script.generations[request].logits_for(len(script.prompts[request]) + index)
        logprobs = logits.double().log_softmax(0)
        listed = [token, *logprobs.topk(TOP_LOGPROBS).indices.tolist()]
        right = [(float(logprobs[token]), token) for token in listed]
        close = (
            abs(a - b) <= LOGPROB_TOLERANCE for (a, _), (b, _) in zip(sent, right, strict=False)
        )
        if [token for _, token in sent] != listed or not all(close):
            got, wanted = (", ".join(f"{t}: {p:.4f}" for p, t in side) for side in (sent, right))
            detail = f"output token {index} has the logprobs [{got}], not [{wanted}]"
            raise wrong_output(request, "wrong logprobs", f"'s {detail}", "logprobs")


def _check_prompt_logprobs(script: Script, message: Sent) -> None:
    request, sent = message.request, message.prompt_logprobs
    prompt = script.prompts[request]
    if len(sent) != len(prompt) - 1:
        detail = f"was sent {len(sent)} logprobs for a prompt of {len(prompt)} tokens"
        raise wrong_output(request, "missing logprobs", f" {detail}", "logprobs")
    rows = script.generations[request].target_rows(len(prompt) - 1)
    for row, logprob, token in zip(rows, sent, prompt[1:], strict=True):
        right = script.models.target_logits(row.token, row.seen).double().log_softmax(0)[token]
        if not abs(logprob - right) <= LOGPROB_TOLERANCE:
            detail = f"token {row.position + 1} has the logprob {logprob:.4f}, not {right:.4f}"
            raise wrong_output(request, "wrong logprobs", f"'s prompt {detail}", "logprobs")


def _check_hidden_states(script: Script, message: Sent, outputs: int) -> None:
    request, prompt = message.request, len(script.prompts[message.request])
    rows = script.generations[request].target_rows(prompt + outputs - 1)[prompt - 1 :]
    for index, (sent, row) in enumerate(zip(message.hidden_states, rows, strict=False)):
        # Where SGLang captures inner states, it documents that they take the last one's place.
        if sent not in ((row.seen, 0), script.models.fed(row.seen)):
            every = script.generations[request].target_rows(prompt + outputs)
            alike = (f"position {one.position}'s" for one in every if sent[:1] == (one.seen,))
            found = next(alike, "that of no token in its text")
            detail = f"hidden state for output token {index} is not the one that gave it"
            detail += f"\nit is {found}, not position {row.position}'s"
            raise wrong_output(request, "wrong hidden state", f"'s {detail}", "hidden states")
    if message.finish and len(message.hidden_states) != outputs:
        detail = f"was sent {len(message.hidden_states)} hidden states with {outputs} tokens"
        raise wrong_output(request, "missing hidden states", f" {detail}", "hidden states")
