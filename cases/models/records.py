"""What specdiff knows about each family of target and each kind of draft."""

from pathlib import Path
from typing import Any

import msgspec

from specdiff.cases.case import Record

Config = dict[str, Any]
Options = dict[str, Config]  # by name: what each changes in the tiny config
TOY, NO_OPTION = "toy", "none"
DEFAULT = "default"  # the name of whichever backends SGLang chooses for a real model
UNRECORDED = "other"  # the target of a user's config whose class has no record


class Tensors(Record, frozen=True):
    """How a class's parameters lie in its checkpoints. The keys and strings are patterns."""

    # Applied in order to each name. None: the layout is not known, and `load_weights` is left out.
    names: dict[str, str] | None = {}
    whole: str = ""  # fused parameters that a checkpoint holds fused too
    buffers: str = ""  # buffers that a checkpoint holds too
    converted: str = ""  # parameters that differ from their tensors by design
    absent: str = ""  # parameters that a checkpoint does not have
    idle: str = ""  # tensors with no effect on a short, greedy request
    scales: dict[str, float] = {}  # factors on the seeded values


class Class(Record, frozen=True, kw_only=True):
    config: Config = {}
    needs: Config = {}  # settings that it must have once it is tiny
    options: Options = {}
    tensors: Tensors = Tensors()
    flags: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    where: str = ""  # the servers that SGLang has for it
    emulated: bool = True


class Target(Class, frozen=True, kw_only=True):
    """Its `config` adds to the preset of its name, if there is one."""

    drafts: tuple[str, ...] = ()
    # Its class in `transformers`, if that is not its architecture; empty for none.
    transformers: str | None = None
    backend: str = "fa3"  # of those that specdiff has a record of, the nearest to its default
    page_sizes: tuple[int, ...] = ()  # if it does not take the usual ones
    lengths: tuple[int, ...] = ()  # prompts' lengths past which it runs other code
    least_pool: int = 0
    code: str = ""  # a pattern for the files outside `srt/models` that only it runs


class Draft(Class, frozen=True, kw_only=True):
    """With no `config`, it is built from the target's, as a draft in the target's checkpoint is."""

    algorithm: str
    module: str | None = None  # its file in `srt/models`, if that is not its name; empty for none


class _Drafts(Record, frozen=True):
    played: dict[str, Draft]
    not_played: dict[str, str]  # by module: why


def _read(name: str, kind: Any) -> Any:
    return msgspec.yaml.decode((Path(__file__).parent / name).read_bytes(), type=kind)


TARGETS: dict[str, Target] = _read("targets.yaml", dict[str, Target])
_DRAFTS: _Drafts = _read("drafts.yaml", _Drafts)
DRAFTS, NOT_PLAYED = _DRAFTS.played, _DRAFTS.not_played


def module_of(draft: str) -> str:
    module = DRAFTS[draft].module
    return draft if module is None else module
