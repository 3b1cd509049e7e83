"""What specdiff itself asks of all ranks."""

from typing import TypeVar

from specdiff.harness.cluster.calls import Exchange
from specdiff.harness.cluster.processes import ORACLE, Link, link
from specdiff.harness.faults import Violation

T = TypeVar("T")
_SITE = "specdiff's check"


def from_all_ranks(own: T) -> list[T]:
    if not Link.now:
        return [own]
    everyone = "all ranks", tuple(range(len(Link.now.places)))
    shared: list[T] = Link.now.call(Exchange(everyone, "the end of the history", _SITE, own))
    return shared


def check_agreement(tokens: dict[int, list[int]]) -> None:
    """The ranks that share a batch must give each request the same tokens."""
    place, places = link().place, link().places
    exchange = Exchange(("its attention group", place.twins), "the end of a batch", _SITE, tokens)
    for twin, theirs in zip(place.twins, link().call(exchange), strict=True):
        if theirs != tokens:
            sides = (
                f"{who} got {_told(got)}" for who, got in ((place, tokens), (places[twin], theirs))
            )
            raise Violation(
                ORACLE, "tokens differ", f"the ranks drift apart: {', but '.join(sides)}"
            )


def _told(tokens: dict[int, list[int]]) -> str:
    return " and ".join(f"{own} for request {request}" for request, own in tokens.items())
