"""Quotes text for a GitHub comment or a terminal, so that it is not read as markup."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")
# A code span, or else a character that Markdown would act on.
_MARKUP = re.compile(r"(`[^`]+`(?!`))|[\\`*\[\]<>&~#$]|(?<![^\W_])_|_(?![^\W_])")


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


def code_block(text: str, language: str = "") -> str:
    fence = _longer_fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(text: str) -> str:
    """One line in which only code spans are markup."""
    return _MARKUP.sub(lambda found: found[1] or f"\\{found[0]}", " ".join(text.split()))


def _longer_fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
