"""Finds the server among a script's commands, with what `env` or `docker run` gives it."""

import os
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from specdiff.cases.serving.records import Launch
from specdiff.cases.serving.scope import ANY, UNKNOWN, Scope, plain, unknown
from specdiff.cases.serving.shell import commands_in

LAUNCHER = re.compile(r"sglang[./]launch_server(\.py)?(\s|$)|sglang\s+serve(\s|$)")
OWN_VARIABLE = re.compile(r"SGL(?:ANG)?_\w+")
_JOINED = re.compile(r"(--env|--env-file|--volume|--mount|-e)=(.+)|(-e)([A-Z_].*|\w+=.*)")
_ENGINES = ("docker", "podman", "nerdctl", "container")
# Programs that hand on their environment, and their options. Any other may drop or change it.
_HANDS_ON = re.compile(
    r"env|exec|eval|time|timeout|nohup|setsid|nice|stdbuf|numactl|taskset|uv|run|(ba|da|z)?sh"
    r"|python[\d.]*|sglang|-.*|\d[\d,.-]*[smh]?|" + "|".join(_ENGINES)
)
# An unknown word may hold variables, as in `docker run $ARGS`, unless it is one of these.
_HOLDS_NONE = re.compile(r"(?i)(--(name|gpus|user|network|shm-size)|-[puw]) |.* .*(ima?g|host)")


def in_script(script: str, scope: Scope) -> Iterator[Launch]:
    script = re.sub(r"(?m)\\\n|^\\(?=\w)", "", script)  # The grammar would join lines at `\cp`.
    # A line that starts with a flag has lost the backslash before it.
    script = re.sub(r"( #[^\n\"']{,200})?\n\s{,200}(?=-|[\u2010-\u2015])", " ", script)
    for words, own in commands_in(script, scope):
        yield from in_words(words, own)


def is_script(word: str) -> bool:
    """As the argument of `sh -c`, `ssh` or `tmux` is."""
    return bool(re.search(r"\s", word.strip()) and LAUNCHER.search(word))


def in_words(words: list[str], scope: Scope) -> Iterator[Launch]:
    if words[:1] in (["echo"], ["printf"], ["pkill"], ["pgrep"], ["grep"]):
        return
    for at, word in enumerate(words):
        serves = word == "serve" and at > 0 and PurePosixPath(words[at - 1]).name == "sglang"
        bare = at == 0 and word.startswith("--") and not LAUNCHER.search(" ".join(words))
        if not (serves or bare or LAUNCHER.search(word)):
            continue
        scope = _started_by(words[:at], scope)
        if is_script(word):
            scope.values = {name: scope.passed_on(name) for name in scope.values}
            yield from in_script(word, scope)
        elif arguments := words[at + (not bare) :]:
            names = sorted(filter(OWN_VARIABLE.fullmatch, scope.exported | scope.doubted))
            own = {name: scope.passed_on(name) for name in names}
            arguments = _as_launch_server(arguments) if serves else arguments
            yield Launch(tuple(arguments), own, scope.mounts, tuple(dict.fromkeys(scope.unread)))
        return


def _as_launch_server(arguments: list[str]) -> list[str]:
    """`sglang serve` takes the model first, and two flags of its own."""
    joined = re.sub(r"\0--model-type[=\0](llm|auto)|\0--dry-run", "", "\0" + "\0".join(arguments))
    arguments = joined.split("\0")[1:]
    named = arguments and not arguments[0].startswith("-")
    return ["--model-path", *arguments] if named else arguments


def _started_by(words: list[str], scope: Scope) -> Scope:
    """The variables that are left after the words before the launcher."""
    host = None
    for before, word in zip(["", *words], words, strict=False):
        if joined := _JOINED.fullmatch(word):
            before, word = filter(None, joined.groups())
        program, earlier = PurePosixPath(word).name, PurePosixPath(before).name
        is_variable = not host or re.fullmatch("-[dit]*e|--env", before)
        if earlier in _ENGINES and word == "run":
            host, scope = scope, Scope()
        elif host and before in ("-v", "--volume", "--mount", "--env-file"):
            add_option(before, word, scope)
        elif is_variable and (assignment := re.fullmatch(r"(\w+)=(.*)", word, re.S)):
            scope.export(assignment[1], assignment[2])
        elif UNKNOWN.match(word) and not _HOLDS_NONE.match(f"{before} {plain(word)}"):
            scope.doubt([word])
        elif host and is_variable:
            scope.export(word, host.passed_on(word))
        elif host and program not in ("env", "sudo", "su", "gosu"):
            continue
        else:
            host = None
            if not _HANDS_ON.fullmatch(program) or (earlier in ("env", "exec") and word[0] == "-"):
                scope.forget()
    return scope


def add_option(option: str, value: str, container: Scope) -> None:
    """Takes in a container's mount, or a file of its variables."""
    if option == "--mount":
        options = dict(part.partition("=")[::2] for part in value.split(","))
        keys = ("source", "src", "target", "destination", "dst")
        value = ":".join(options[key] for key in keys if key in options)
    if option == "--env-file":  # The variables that are stated win over it.
        container.unread += (plain(value),)
        container.values[ANY] = unknown(value)
    elif ":" in value:
        host, inside, *_ = value.split(":")
        container.mounts[inside] = os.path.expanduser(plain(host))
