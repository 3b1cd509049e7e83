"""Finds the server among a script's commands, with what `env` or `docker run` gives it."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from specdiff.cases.serving.records import Launch
from specdiff.cases.serving.shell import UNKNOWN, commands_in, unknown

LAUNCHER = re.compile(r"sglang[./]launch_server(\.py)?(\s|$)|sglang\s+serve(\s|$)")
OWN_VARIABLE = re.compile(r"SGL(?:ANG)?_\w+")
# As in `docker run $DOCKER_ARGS` and `env $(cat .env)`.
_UNKNOWN_OPTIONS = re.compile(rf"{UNKNOWN}(.*(env|arg|opt|flag).*){UNKNOWN}", re.I)


def in_script(script: str, variables: dict[str, str], around: Launch) -> Iterator[Launch]:
    # A line that starts with a flag has lost the backslash before it.
    script = re.sub(r"( +#[^\n\"']*)?\n\s*(?=-|[\u2010-\u2015])", " ", script)
    for words in commands_in(script, variables):
        yield from in_words(words, variables, around)


def is_script(word: str) -> bool:
    """As the argument of `sh -c`, `ssh` or `tmux` is."""
    return bool(re.search(r"\s", word.strip()) and LAUNCHER.search(word))


def in_words(words: list[str], variables: dict[str, str], around: Launch) -> Iterator[Launch]:
    if words[:1] in (["echo"], ["printf"], ["pkill"], ["pgrep"], ["grep"]):
        return
    for at, word in enumerate(words):
        serves = word == "serve" and at > 0 and PurePosixPath(words[at - 1]).name == "sglang"
        bare = at == 0 and word.startswith("--") and not LAUNCHER.search(" ".join(words))
        if not (serves or bare or LAUNCHER.search(word)):
            continue
        variables = dict(variables)
        around = with_options(words[:at], variables, around)
        if is_script(word):
            yield from in_script(word, variables, around)
        elif arguments := words[at + (not bare) :]:
            own = {k: v for k, v in variables.items() if OWN_VARIABLE.fullmatch(k)}
            arguments = _as_launch_server(arguments) if serves else arguments
            yield Launch(tuple(arguments), own, around.mounts, around.unread)
        return


def _as_launch_server(arguments: list[str]) -> list[str]:
    """`sglang serve` takes the model first, and two flags of its own."""
    joined = re.sub(r"\0--model-type[=\0](llm|auto)|\0--dry-run", "", "\0" + "\0".join(arguments))
    arguments = joined.split("\0")[1:]
    named = arguments and not arguments[0].startswith("-")
    return ["--model-path", *arguments] if named else arguments


def with_options(words: list[str], variables: dict[str, str], around: Launch) -> Launch:
    """Takes in what `env` and `docker run` set before the launcher."""
    mounts, unread = dict(around.mounts), list(around.unread)
    for before, word in zip(["", *words], words, strict=False):
        if joined := re.fullmatch(
            r"(--env|--env-file|--volume|--mount|-e)=(.+)|(-e)(\w+=.*)", word
        ):
            before, word = filter(None, joined.groups())
        if before == "--mount":
            options = dict(option.partition("=")[::2] for option in word.split(","))
            keys = ("source", "src", "target", "destination", "dst")
            before, word = "-v", ":".join(options[key] for key in keys if key in options)
        if before in ("-v", "--volume") and ":" in word:
            host, inside, *_ = word.split(":")
            mounts[inside] = os.path.expanduser(host)
        elif before == "--env-file":
            unread.append(word)
        elif assignment := re.fullmatch(r"(\w+)=(.*)", word, re.S):
            variables[assignment[1]] = assignment[2]
        elif before in ("-e", "--env"):
            variables.setdefault(word, unknown(f"${word}"))
        elif hidden := _UNKNOWN_OPTIONS.fullmatch(word):
            unread.append(hidden[1])
    return Launch(mounts=mounts, unread=tuple(unread))
