"""Finds the server in a list, a Compose or Kubernetes file, a Dockerfile or a systemd unit."""

import os
import re
import shlex
from collections.abc import Iterator

from specdiff.cases.errors import UsageError
from specdiff.cases.files import parse_json
from specdiff.cases.serving.launchers import add_option, in_words, is_script
from specdiff.cases.serving.records import Launch
from specdiff.cases.serving.scope import ANY, Scope, unknown

_COMMAND_KEYS = ("entrypoint", "command", "cmd", "args")
_COMPOSE = re.compile(r"\$(\$|\{[^}]*\}|\w+|\(\w+\))")
_KUBERNETES = re.compile(r"\$(\$|\(\w+\))")
_SYSTEMD = re.compile(r"\$(\$|\{[^}]*\})")


def in_data(document: object, host: Scope, within: object = "") -> Iterator[Launch]:
    """A list of words, or any nesting of Compose's services and Kubernetes's containers."""
    if isinstance(document, list) and not any(isinstance(item, dict) for item in document):
        document = {} if within else {"command": document}
    if isinstance(document, dict):
        keys = {str(key).lower(): value for key, value in document.items()}
        if any(keys.get(key) for key in _COMMAND_KEYS):
            composed = not (within == "containers" or keys.keys() & {"args", "env", "envfrom"})
            yield from _in_container(keys, host.copy() if composed else None)
            return
    for key, inner in document.items() if isinstance(document, dict) else ():
        yield from in_data(inner, host, key)
    for inner in document if isinstance(document, list) else ():
        yield from in_data(inner, host, within)


def _in_container(keys: dict[str, object], host: Scope | None) -> Iterator[Launch]:
    """Compose fills in ${NAME} from the host, and Kubernetes $(NAME) from the container."""
    own, words = Scope(), list[str]()
    pattern, source = (_COMPOSE, host) if host else (_KUBERNETES, own)
    if host and os.path.exists(".env"):  # Compose reads it too.
        host.values[ANY] = unknown(".env")
    for name in [*_listed(keys.get("env_file")), *keys.keys() & {"envfrom", "extends"}]:
        add_option("--env-file", str(name).replace("envfrom", "envFrom"), own)
    for volume in _listed(keys.get("volumes")):
        add_option("--volume", _filled(str(volume), pattern, source), own)
    stated = keys.get("environment") or keys.get("env")
    for item in stated.items() if isinstance(stated, dict) else _listed(stated):
        if isinstance(item, dict):
            item = item.get("name"), item.get("value")
        name, value = item if isinstance(item, tuple) else [*str(item).split("=", 1), None][:2]
        passed = (host or Scope()).passed_on(str(name))
        own.export(str(name), passed if value is None else _filled(str(value), pattern, source))
    for part in filter(None, map(keys.get, _COMMAND_KEYS)):
        for text in map(str, _listed(part)):
            if host and is_script(text):  # A fragment may be Kubernetes's, which leaves it these.
                host.doubt(re.findall(r"(?<![\w{])(\w+)=(?!\$\{\1\b)", text))
            whole = isinstance(part, list) or words[-1:] in (["-c"], ["-lc"])
            filled = _filled(text, pattern, source)
            words += [filled] if whole else _split(filled)
    yield from in_words(words, own)


def in_image_or_unit(text: str) -> Iterator[Launch]:
    """A Dockerfile's last stage, or a unit. Its variables hold wherever their lines stand."""
    own, commands = Scope(), dict[str, str]()
    for key, rest in re.findall(r"(?m)^ *(\w+)(?: *= *| +)(.*)", text):
        if key == "FROM" or (key == "Environment" and not rest):
            own = Scope()
        elif key in ("ENV", "Environment"):
            rest = re.sub(
                r"^(\w+) +(.*\S)", lambda old: f'{old[1]}="{old[2].strip(chr(34))}"', rest
            )
            for name, _, value in (word.partition("=") for word in _split(rest)):
                own.export(name, unknown(f"${name}") if {"$", "%"} & {*value} else value)
        elif key in ("UnsetEnvironment", "PassEnvironment"):
            own.doubt(re.findall(r"\w+", rest))
        elif key in ("ENTRYPOINT", "CMD", "ExecStart"):
            commands[key] = rest.strip()
    # These files win over `Environment`.
    own.doubt([unknown(name) for name in re.findall(r"(?m)^ *EnvironmentFile *= *-?(\S+)", text)])
    words = []
    for word in _split(commands.get("ExecStart", "")):
        alone = re.fullmatch(r"\$\w+", word)
        words += _split(own.expand(word)) if alone else [_filled(word, _SYSTEMD, own)]
    for command in filter(None, map(commands.get, ("ENTRYPOINT", "CMD"))):
        listed = re.match(r'\[ *"', command) and parse_json("--server-args", command)
        words += map(str, listed or ["sh", "-c", command])
    yield from in_words(words, own)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _filled(text: str, pattern: re.Pattern[str], scope: Scope) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] == "$":
            return "$"
        braced = f"${{{found[1][1:-1]}}}" if pattern is _KUBERNETES else found[0]
        return unknown(found[0]) if {'"', "="} & {*braced} else scope.expand(braced)

    return pattern.sub(value, text)


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError("cannot split --server-args into words; check its quotes") from error
