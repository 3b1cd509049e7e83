"""What the requests of a history may ask for besides greedy tokens."""

from collections.abc import Collection
from typing import get_args

from specdiff.cases.case import Ask, Penalty
from specdiff.cases.features.blocks import BLOCKS
from specdiff.cases.features.record import Feature, minor, switch

# By the field that says whether any request does.
ASKS: dict[str, tuple[str, tuple[Ask, ...]]] = {
    "penalties": ("a penalty, or a least number of tokens", get_args(Penalty)),
    "bias": ("a logit bias", ("bias",)),
    "grammar": ("a grammar", ("grammar",)),
    "sampling": ("sampling, with a `top_p` that leaves one token", ("sampling",)),
    "stop_text": ("a stop string", ("stop_text",)),
    "logprobs": ("logprobs", ("logprobs",)),
    "hidden_states": ("hidden states", ("hidden_states",)),
}


def likeliest_token(asks: Collection[Ask]) -> dict[str, float]:
    """The sampling parameters that leave no choice: that token always has more than this top_p."""
    return {"top_p": 0.01} if "sampling" in asks else {"temperature": 0}


def _asking(name: str) -> Feature:
    what, asks = ASKS[name]
    return minor(
        name,
        f"In a history: some request asks for {what}",
        lambda case: not case.asks.isdisjoint(asks),
        of_batches=True,
        in_models=True,
        evidence="oracles",
    )


FEATURES = (
    *map(_asking, ASKS),
    switch(
        "prompt_logprobs",
        "the requests that ask for logprobs ask for their prompts' too",
        "a history with logprobs",
        lambda case: case.is_history and ("logprobs" in case.asks or not case.requests),
        percent=50,
        evidence="oracles",
        in_models=True,
    ),
    switch(
        "sampling_masks",
        "every second request asks among which tokens each of its own was sampled",
        "a history with dflash or dspark",
        lambda case: case.is_history and case.algorithm in BLOCKS,
        variables={"SGLANG_ENABLE_DISAGG_SAMPLING_MASK": True},
        percent=25,
        evidence="oracles",
    ),
)
