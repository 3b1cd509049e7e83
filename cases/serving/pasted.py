"""Finds the server's command line in whatever was pasted."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from string import Template

from specdiff.cases.errors import UsageError
from specdiff.cases.files import parse_yaml
from specdiff.cases.serving.records import Launch
from specdiff.cases.serving.shell import UNKNOWN, commands_in

MAX_PASTED = 1 << 16
_LAUNCHER = re.compile(r"sglang[./]launch_server(\.py)?(\s|$)|sglang\s+serve(\s|$)")
_DATA = re.compile(r"""\s*([\[{]|-\s|---|["']?[\w-]+["']?:(\s|\[|$))""")
_OWN_VARIABLE = re.compile(r"SGL(ANG)?_\w+")
_COMMAND_KEYS = ("entrypoint", "command", "cmd", "args")
# What comes along from a web page, a terminal or a Dockerfile, in the order of removal.
_DEBRIS = (
    (r"\r\n?", "\n"),
    (r"[\ufeff\u200b-\u200d\u2060]", ""),
    (r"[^\S\n]", " "),
    (r"(?m)^ *(#|```).*\n?", ""),
    (r"(?m)^ *(\$ |CMD |ENTRYPOINT )", ""),
    (r"\\ *( #.*)?(\n|\Z)|\\ +(?=--)", " "),
)


def find_launch(pasted: str, environment: Mapping[str, str] = os.environ) -> Launch:
    """Variables that the text does not set come from `environment`, but never configure SGLang."""
    if len(pasted) > MAX_PASTED:
        raise UsageError(f"--server-args is over the limit of {MAX_PASTED} characters")
    for pattern, replacement in _DEBRIS:
        pasted = re.sub(pattern, replacement, pasted)
    variables = {k: v for k, v in environment.items() if not _OWN_VARIABLE.fullmatch(k)}
    if _DATA.match(pasted):
        found = list(_in_data(parse_yaml("--server-args", pasted), variables))
    else:
        found = list(_in_script(pasted, variables, Launch()))
    if not found:
        raise UsageError(
            "--server-args has no `sglang serve` or `sglang.launch_server` command with --flags;"
            " paste the whole command, in quotes"
        )
    if any(launch != found[0] for launch in found):
        raise UsageError(f"--server-args starts {len(found)} servers; paste one at a time")
    for word in (*found[0].arguments, *found[0].variables.values()):
        _require_plain(word)
    return found[0]


def _require_plain(word: str) -> None:
    if UNKNOWN in word:
        expansion = next(filter(None, word.split(UNKNOWN)[1:]))
        why = "is never run" if expansion.startswith(("$(", "`")) else "has no known value"
        raise UsageError(f"--server-args uses {expansion}, which {why}; write its value out")
    if re.match(r"-?[\u2010-\u2015\u2212]", word):
        raise UsageError(f"--server-args has {word!r}, which starts with a long dash; type --")
    if re.search(r"(^|=)[\u2018\u2019\u201c\u201d]", word):
        raise UsageError(f"--server-args has {word!r}, with a curly quote; type a straight one")


def _in_script(script: str, variables: dict[str, str], around: Launch) -> Iterator[Launch]:
    # A line that starts with a flag has lost the backslash before it.
    script = re.sub(r"( +#[^\n\"']*)?\n\s*(?=-|[\u2010-\u2015])", " ", script)
    for words in commands_in(script, variables):
        yield from _in_words(words, variables, around)


def _in_data(document: object, variables: dict[str, str]) -> Iterator[Launch]:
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
            yield from _in_data(inner, variables)


def _in_container(
    parts: list[object], keys: dict[str, object], variables: dict[str, str]
) -> Iterator[Launch]:
    stated = keys.get("environment") or keys.get("env")
    for item in stated.items() if isinstance(stated, dict) else _listed(stated):
        if isinstance(item, dict):
            item = item.get("name"), item.get("value", f"{UNKNOWN}${item.get('name')}{UNKNOWN}")
        name, value = item if isinstance(item, tuple) else str(item).partition("=")[::2]
        variables[str(name)] = _substituted(str(value), variables)
    words = [f"--volume={v}" for v in _listed(keys.get("volumes")) if isinstance(v, str)]
    words += [f"--env-file={name}" for name in _listed(keys.get("env_file"))]
    around = _with_options(words, variables, Launch())
    words = []
    for part in parts:
        if isinstance(part, list):
            words += [w if _is_script(w) else _substituted(w, variables) for w in map(str, part)]
        else:
            commands = commands_in(" ".join(str(part).splitlines()), variables)
            words += [word for command in commands for word in command]
    yield from _in_words(words, variables, around)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _substituted(word: str, variables: Mapping[str, str]) -> str:
    """Compose writes a variable as ${NAME}, and Kubernetes as $(NAME)."""
    word = Template(re.sub(r"\$\((\w+)\)", r"${\1}", word)).safe_substitute(variables)
    return re.sub(r"\$\{.*?\}|\$\w+", rf"{UNKNOWN}\g<0>{UNKNOWN}", word)


def _is_script(word: str) -> bool:
    """As the argument of `sh -c`, `ssh` or `tmux` is."""
    return bool(re.search(r"\s", word.strip()) and _LAUNCHER.search(word))


def _in_words(words: list[str], variables: dict[str, str], around: Launch) -> Iterator[Launch]:
    if words[:1] in (["echo"], ["printf"], ["pkill"], ["pgrep"], ["grep"]):
        return
    for at, word in enumerate(words):
        serves = word == "serve" and at > 0 and PurePosixPath(words[at - 1]).name == "sglang"
        bare = at == 0 and word.startswith("--")
        if not (serves or bare or _LAUNCHER.search(word)):
            continue
        variables = dict(variables)
        around = _with_options(words[:at], variables, around)
        if _is_script(word):
            yield from _in_script(word, variables, around)
        elif arguments := words[at + (not bare) :]:
            own = {k: v for k, v in variables.items() if _OWN_VARIABLE.fullmatch(k)}
            arguments = _as_launch_server(arguments) if serves else arguments
            yield Launch(tuple(arguments), own, around.mounts, around.unread)
        return


def _as_launch_server(arguments: list[str]) -> list[str]:
    """`sglang serve` takes the model first, and two flags of its own."""
    joined = re.sub(r"\0--model-type[=\0](llm|auto)|\0--dry-run", "", "\0" + "\0".join(arguments))
    arguments = joined.split("\0")[1:]
    named = arguments and not arguments[0].startswith("-")
    return ["--model-path", *arguments] if named else arguments


def _with_options(words: list[str], variables: dict[str, str], around: Launch) -> Launch:
    """Takes in what `env` and `docker run` set before the launcher."""
    mounts, unread = dict(around.mounts), list(around.unread)
    for before, word in zip(["", *words], words, strict=False):
        if joined := re.fullmatch(r"(--env|--env-file|--volume)=(.*)|(-e)(\w+=.*)", word):
            before, word = filter(None, joined.groups()) if joined[2] != "" else ("", "")
        if before in ("-v", "--volume") and ":" in word:
            host, inside, *_ = word.split(":")
            mounts[inside] = os.path.expanduser(host)
        elif before == "--env-file":
            unread.append(word)
        elif assignment := re.fullmatch(r"(\w+)=(.*)", word, re.S):
            variables[assignment[1]] = assignment[2]
        elif before in ("-e", "--env"):
            variables.setdefault(word, f"{UNKNOWN}${word}{UNKNOWN}")
    return Launch(mounts=mounts, unread=tuple(unread))
