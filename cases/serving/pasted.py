"""Finds the server's command line in whatever was pasted."""

import os
import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.cases.files import parse_yaml
from specdiff.cases.serving.launchers import LAUNCHER, OWN_VARIABLE, in_script
from specdiff.cases.serving.manifests import in_data
from specdiff.cases.serving.records import Launch
from specdiff.cases.serving.shell import UNKNOWN

MAX_PASTED = 1 << 16
_DATA = re.compile(r"""\s*(\[(?!.* \]\]? *(&&|\|\|))|\{|-\s|---|["']?[\w-]+["']?:(\s|\[|$))""")
# What comes along from a web page, a terminal, a Dockerfile or systemd, in the order of removal.
_DEBRIS = (
    (r"\r\n?", "\n"),
    (r"[\ufeff\u200b-\u200d\u2060]", ""),
    (r"[^\S\n]", " "),
    (r"(?m)^ *(```.*|\[(Unit|Service|Install)\] *|Description=.*)$\n?", ""),
    (r"(?<=\\\n) *> +(?=-)", " "),
    (r"\A\s*# (?=.*\\ *\n *[^#\s])", ""),  # Root's prompt: a comment has no second line.
    (r"(?m)^ *#.*sglang(.launch_server| serve)(.*\\ *\n)+ *-.*\n?", ""),
    (r"(?m)^ *#.*\n?", ""),
    (r"\\ *( #.*)?(\n|\Z)|\\ +(?=--)", " "),
    (r"(?m)^ENTRYPOINT (\[.*)\] *\n+CMD \[", r"\1, "),
    (r"(?m)^ *(\$ |CMD |ENTRYPOINT |ExecStart=)", ""),
    (r"(?m)^(ENV +(?=\w+=)|Environment=)", "export "),
)
_SOURCED = re.compile(r"""(?:(?:^|[;&"']) *(?:source|\.) +|^EnvironmentFile=-?)([^\s;&]+)""", re.M)
_ONLY_FINDS_PYTHON = re.compile(r"activate|conda")
_SETTING = re.compile(rf"(?<![\w-])--[a-z][\w-]*|(?<![\w${{(]){OWN_VARIABLE.pattern}")


def find_launch(pasted: str, environment: Mapping[str, str] = os.environ) -> Launch:
    """Variables that the text does not set come from `environment`, but never configure SGLang."""
    if len(pasted) > MAX_PASTED:
        raise UsageError(f"--server-args is over the limit of {MAX_PASTED} characters")
    text = pasted
    for pattern, replacement in _DEBRIS:
        text = re.sub(pattern, replacement, text)
    if not text.strip() and LAUNCHER.search(pasted):  # One line, after root's prompt.
        text = pasted.partition("#")[2]
    variables = {k: v for k, v in environment.items() if not OWN_VARIABLE.fullmatch(k)}
    if not (found := list(_launches(text, variables))):
        raise UsageError(
            "--server-args has no `sglang serve` or `sglang.launch_server` command with --flags;"
            " paste the whole command, in quotes"
        )
    launch = found[0]
    if any(other != launch for other in found):
        raise UsageError(f"--server-args starts {len(found)} servers; paste one at a time")
    for word in (*launch.arguments, *launch.variables.values()):
        _require_plain(word)
    return _with_the_rest(launch, re.sub(r"(?m)(^|\s)#.*", "", text))


def _launches(text: str, variables: dict[str, str]) -> Iterator[Launch]:
    if _DATA.match(text):
        for document in re.split(r"(?m)^--- *$", text):
            yield from in_data(parse_yaml("--server-args", document), variables)
    else:
        # A Dockerfile's list of words is a command too.
        text = re.sub(r'(?m)^\[(".*")\] *$', lambda m: re.sub(r'(?<!\\)", *"', '" "', m[1]), text)
        yield from in_script(text, variables, Launch())


def _with_the_rest(launch: Launch, text: str) -> Launch:
    """Notes what else the text sets, so that a form that we misread cannot lose a setting."""
    taken = {*_SETTING.findall(" ".join(launch.arguments)), *launch.variables}
    strays = [setting for setting in _SETTING.findall(text) if setting not in taken]
    sourced = [name for name in _SOURCED.findall(text) if not _ONLY_FINDS_PYTHON.search(name)]
    return replace(launch, unread=(*launch.unread, *sourced), strays=tuple(dict.fromkeys(strays)))


def _require_plain(word: str) -> None:
    if UNKNOWN in word:
        expansion = next(filter(None, word.split(UNKNOWN)[1:]))
        why = "is never run" if expansion.startswith(("$(", "`")) else "has no known value"
        raise UsageError(f"--server-args uses {expansion}, which {why}; write its value out")
    if re.match(r"-?[\u2010-\u2015\u2212]", word):
        raise UsageError(f"--server-args has {word!r}, which starts with a long dash; type --")
    if re.search(r"(^|=)[\u2018\u2019\u201c\u201d]", word):
        raise UsageError(f"--server-args has {word!r}, with a curly quote; type a straight one")
