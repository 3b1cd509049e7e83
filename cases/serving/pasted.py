"""Finds the server's command line in whatever was pasted."""

import os
import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.cases.files import parse_yaml
from specdiff.cases.serving.launchers import LAUNCHER, OWN_VARIABLE, in_script
from specdiff.cases.serving.manifests import in_data, in_image_or_unit
from specdiff.cases.serving.records import Launch
from specdiff.cases.serving.scope import UNKNOWN, Scope, plain

MAX_PASTED = 1 << 16
_DATA = re.compile(
    r"""\s*(\[(?!\[ |.* \] *(&&|\|\|))|\{(?! .*; *\})|-\s|---|["']?[\w-]+["']?:(\s|\[|$))"""
)
# What comes along from a web page or a terminal, in the order of removal.
_DEBRIS = (
    (r"\r\n?", "\n"),
    (r"[\ufeff\u200b-\u200d\u2060\ue000\ue001]", ""),
    (r"[^\S\n]", " "),
    (r"(?m)^ *```.*$\n?", ""),
    (r"(?<=\\\n) *> +(?=-)", " "),
    (r"\A\s*# (?=.*\\ *\n *[^#\s])", ""),  # Root's prompt: a comment has no second line.
    (r"(?m)^ *#.*sglang(.launch_server| serve)(.*\\ *\n)+ *-.*\n?", ""),
    (r"(?m)^ *#.*\n?", ""),
    (r"\\ *( #.*)?(\n|\Z)|\\ +(?=--)", " "),
    (r"(?m)^ *\$ ", ""),
)
_IMAGE_OR_UNIT = re.compile(r"(?m)^ *((CMD|ENTRYPOINT) |ExecStart *=)")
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
    exported = frozenset(name for name in environment if not OWN_VARIABLE.fullmatch(name))
    try:
        found = list(_launches(text, Scope(dict(environment), exported)))
    except RecursionError as error:
        raise UsageError("--server-args is nested too deeply; paste the command alone") from error
    if not found:
        raise UsageError(
            "--server-args has no `sglang serve` or `sglang.launch_server` command with --flags;"
            " paste the whole command, in quotes"
        )
    launch = found[0]
    if any(other != launch for other in found):
        raise UsageError(f"--server-args starts {len(found)} servers; paste one at a time")
    for word in (*launch.arguments, *launch.variables.values()):
        _require_plain(word)
    # What else the text sets is noted, so that a form that we misread cannot lose a setting.
    taken = {*_SETTING.findall(" ".join(launch.arguments)), *launch.variables}
    settings = dict.fromkeys(_SETTING.findall(re.sub(r"(?m)(^|\s)#.*", "", text)))
    return replace(launch, strays=tuple(name for name in settings if name not in taken))


def _launches(text: str, host: Scope) -> Iterator[Launch]:
    if _IMAGE_OR_UNIT.search(text):
        yield from in_image_or_unit(text)
    elif _DATA.match(text):
        for document in re.split(r"(?m)^--- *$", text):
            yield from in_data(parse_yaml("--server-args", document), host)
    else:
        yield from in_script(text, host)


def _require_plain(word: str) -> None:
    if found := UNKNOWN.search(word):
        expansion = plain(found[0]).partition("\n")[0][:200]
        why = "is never run" if re.match(r"\$\((?!\w+\))|`", expansion) else "has no known value"
        raise UsageError(f"--server-args uses {expansion}, which {why}; write its value out")
    if re.match(r"-?[\u2010-\u2015\u2212]", word):
        raise UsageError(f"--server-args has {word!r}, which starts with a long dash; type --")
    if re.search(r"(^|=)[\u2018\u2019\u201c\u201d]", word):
        raise UsageError(f"--server-args has {word!r}, with a curly quote; type a straight one")
