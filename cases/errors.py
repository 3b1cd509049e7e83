"""The error for anything that the user can put right."""

import difflib
import os
from collections.abc import Iterable

MOST_LISTED = 300


class UsageError(Exception):
    """Bad usage, input or environment. The message is one line: the cause, then the way out."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    way_out = (
        f"choose from {', '.join(names)}" if len(names) <= MOST_LISTED else "check its spelling"
    )
    return UsageError(f"unknown {kind} {name!r}{hint}; {way_out}")


def require_utf8(name: str) -> None:
    try:
        name.encode()
    except UnicodeEncodeError as error:
        raise UsageError(f"{os.fsencode(name)!r} is not UTF-8; rename it") from error
