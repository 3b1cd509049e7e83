"""Quotes text for a GitHub comment or a terminal, so that it is not read as markup."""

import re

# With those that reorder text or break its lines.
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ufffe\uffff]"
)
# A code span, a mention, or else a character that Markdown would act on.
_MARKUP = re.compile(
    r"((?<!`)`[^`]+`(?!`))|((?:@[\w/-]+)+)|[\\`*\[\]<>&~#$]|(?<![^\W_])_|_(?![^\W_])"
)


def printable(text: str) -> str:
    """Escapes control characters, which would steer a terminal and which XML cannot hold."""
    return _CONTROLS.sub(lambda match: ascii(match[0]).strip("'"), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def code(text: str) -> str:
    """One line as a code span, in which links, mentions and HTML mean nothing."""
    line = one_line(text)
    if "`" not in line:
        return f"`{line}`" if line else ""
    fence = _longer_fence(line, 1)
    return f"{fence} {line} {fence}"


def code_block(text: str, language: str = "") -> str:
    fence = _longer_fence(text, 3)
    lines = printable(text.replace("\r\n", "\n"))
    return f"{fence}{language}\n{lines}\n{fence}"


def prose(text: str) -> str:
    """One line in which only code spans are markup."""

    def quoted(found: re.Match[str]) -> str:
        if found[2]:  # A backslash does not stop a mention. A space keeps code spans apart.
            before, after = found.string[: found.start()], found.string[found.end() :]
            span = f" `{found[2]}`" if before.endswith("`") else f"`{found[2]}`"
            return f"{span} " if after.startswith("`") else span
        return found[1] or f"\\{found[0]}"

    return _MARKUP.sub(quoted, one_line(text))


def _longer_fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
