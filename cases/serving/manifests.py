"""Finds the server in a JSON or YAML list, a Compose file or a Kubernetes manifest."""

import re
from collections.abc import Iterator

from specdiff.cases.serving.launchers import in_words, is_script, with_options
from specdiff.cases.serving.records import Launch
from specdiff.cases.serving.shell import commands_in, unknown, value_of

_COMMAND_KEYS = ("entrypoint", "command", "cmd", "args")


def in_data(document: object, variables: dict[str, str]) -> Iterator[Launch]:
    """A list of words, or any nesting of Compose's services and Kubernetes's containers."""
    if isinstance(document, list) and not any(isinstance(item, dict) for item in document):
        document = {"args": document}
    if isinstance(document, dict):
        keys = {str(key).lower(): value for key, value in document.items()}
        if parts := [keys[key] for key in _COMMAND_KEYS if keys.get(key)]:
            yield from _in_container(parts, keys, dict(variables))
            return
        document = list(document.values())
    for inner in document if isinstance(document, list) else ():
        if isinstance(inner, dict) or (isinstance(inner, list) and dict in map(type, inner)):
            yield from in_data(inner, variables)


def _in_container(
    parts: list[object], keys: dict[str, object], variables: dict[str, str]
) -> Iterator[Launch]:
    stated = keys.get("environment") or keys.get("env")
    for item in stated.items() if isinstance(stated, dict) else _listed(stated):
        if isinstance(item, dict):
            item = item.get("name"), item.get("value")
        name, value = item if isinstance(item, tuple) else [*str(item).split("=", 1), None][:2]
        if value is None:  # It is passed on from outside.
            variables.setdefault(str(name), unknown(f"${name}"))
        else:
            variables[str(name)] = _substituted(str(value), variables)
    words = [f"--volume={v}" for v in _listed(keys.get("volumes")) if isinstance(v, str)]
    words += [f"--env-file={name}" for name in _listed(keys.get("env_file"))]
    words += ["--env-file=envFrom"] if keys.get("envfrom") else []
    around = with_options(words, variables, Launch())
    words = []
    for part in parts:
        if isinstance(part, list):
            for word in map(str, part):
                words.append(
                    _script(word, variables) if is_script(word) else _substituted(word, variables)
                )
        elif words[-1:] in (["-c"], ["-lc"]):
            words.append(_script(str(part), variables))
        else:
            commands = commands_in(" ".join(str(part).splitlines()), variables)
            words += [word for command in commands for word in command]
    yield from in_words(words, variables, around)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _substituted(word: str, variables: dict[str, str]) -> str:
    """Compose writes a variable as ${NAME}, and Kubernetes as $(NAME)."""
    word = re.sub(r"\$\((\w+)\)", r"${\1}", word)
    return re.sub(r"\$\{.*?\}|\$\w+", lambda found: value_of(found[0], variables), word)


def _script(text: str, variables: dict[str, str]) -> str:
    """As its shell gets it: Compose doubles the shell's $, and Kubernetes fills in $(NAME)."""
    text = re.sub(r"\$\((\w+)\)", lambda found: variables.get(found[1], found[0]), text)
    return re.sub(r"\$\$(?=[\w{])", "$", text)
