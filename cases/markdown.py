"""Quotes text for a GitHub comment or a terminal, so that it is not read as markup."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def printable(text: str) -> str:
    """Escapes control characters, which would steer a terminal and which XML cannot hold."""
    return _CONTROLS.sub(lambda match: ascii(match[0]).strip("'"), text)


def code(text: str) -> str:
    """One line as a code span, in which links, mentions and HTML mean nothing."""
    line = " ".join(text.split())
    if "`" not in line:
        return f"`{line}`" if line else ""
    fence = _longer_fence(line, 1)
    return f"{fence} {line} {fence}"


def code_block(text: str) -> str:
    fence = _longer_fence(text, 3)
    return f"{fence}\n{text}\n{fence}"


def _longer_fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
