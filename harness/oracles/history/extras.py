"""Checks the logprobs, masks, hidden states and counts that come with a request's tokens."""

from collections import Counter

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.requests import TOP_LOGPROBS
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import Sent, Usage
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
    if script.asks_masks(message.request):
        _check_masks(message, outputs)
    if message.finish and message.usage:
        _check_usage(script, message.request, message.usage)
    if "hidden_states" in asks:
        _check_hidden_states(script, message, outputs)
        counts["hidden states"] += len(message.tokens)


def _check_masks(message: Sent, outputs: int) -> None:
    """Each request leaves only one token to sample."""
    request, count = message.request, len(message.tokens)
    if len(message.masks) != count:
        detail = f" was sent {len(message.masks)} sampling masks with {count} tokens"
        raise wrong_output(request, "missing masks", detail, "masks")
    rows = zip(message.tokens, message.masks, strict=True)
    for index, (token, (mask, logprobs)) in enumerate(rows, outputs - count):
        if [*mask] != [token] or not abs(logprobs[0]) <= LOGPROB_TOLERANCE:
            detail = f"token {index} is {token}, but its mask is {mask} with logprobs {logprobs}"
            raise wrong_output(request, "wrong mask", f"'s output {detail}", "masks")


def _check_usage(script: Script, request: int, told: Usage) -> None:
    prompt, tiers = len(script.prompts[request]), told.cached_by_tier
    possible = (
        ("device", "host") if script.case.hicache or script.case.disaggregated else ("device",)
    )
    if (told.prompt, told.of_media) != (prompt, 0):
        detail = f"has a prompt of {prompt} tokens of text, but is told of {told.prompt}"
        detail += f", with {told.of_media} of images, audio or video"
        raise wrong_output(request, "wrong usage", f" {detail}", "usage")
    fitting = all(0 <= count <= prompt * (tier in possible) for tier, count in tiers.items())
    if not (fitting and sum(tiers.values()) == told.cached <= prompt):
        detail = f"is told that {told.cached} of its {prompt} tokens were cached, as {tiers}"
        raise wrong_output(request, "wrong cached tokens", f" {detail}", "usage")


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
