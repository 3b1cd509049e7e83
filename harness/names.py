"""Finds the names of SGLang that specdiff uses, as a branch or an older release spells them."""

import importlib
import importlib.util
import inspect
import re
import symtable
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

from specdiff.harness.faults import Fake, HarnessFault, raised_by_specdiff

_HOW = "in specdiff_adapter.py or --adapter FILE (docs/adapting.md)"
# From the adapter file: a new name or place, or None for what the branch has removed.
renamed: dict[str, str | None] = {}
# Where older releases have a module or a name. It is empty unless this tree is one of them.
older_places: dict[str, tuple[str, ...]] = {}
USED: dict[str, "Name"] = {}


class MissingName(HarnessFault):
    """specdiff does not fit this SGLang. The message says how to mend that."""

    def __init__(self, place: str, problem: str = "has no {}, which specdiff needs") -> None:
        package, last = place.partition(".")[0], re.split("[.:]", place)[-1]
        subject = "SGLang" if package == "sglang" else package
        mend = f'give its new name or place, or None, as RENAMED = {{"{last}": ...}} {_HOW}'
        super().__init__(f"this {subject} {problem.format(place)}; {mend}")


@dataclass(frozen=True)
class Name:
    """A place, written `module:Qualified.name`. Nothing is imported until it is needed."""

    place: str

    def __post_init__(self) -> None:
        USED[self.place] = self

    def locate(self) -> tuple[Any, str]:
        """The module or class that holds it, and its name there."""
        if not (found := _locate(self.place)):
            raise MissingName(_first_missing(self.place))
        return found

    @property
    def is_excused(self) -> bool:
        """Whether it is absent, from an older release or by the adapter file's word."""
        removed = any(renamed.get(part, "") is None for part in re.split("[.:]", self.place))
        older = bool(older_places) and self.place.startswith("sglang.")
        return (removed or older) and not _locate(self.place)

    @property
    def attribute(self) -> str:
        return self.place.replace(":", ".").split(".")[-1] if self.is_excused else self.locate()[1]

    def get(self) -> Any:
        return getattr(*self.locate())

    def find(self) -> Any:
        """Its value, or None if it is excused."""
        return None if self.is_excused else self.get()

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self.get()(*args, **kwargs)


@cache
def _locate(place: str) -> tuple[Any, str] | None:
    for candidate in _candidates(place):
        module, _, path = candidate.partition(":")
        owner: Any = find_module(module)
        *above, name = path.split(".")
        for part in above:
            owner = getattr(owner, part, None)
        if owner is not None and (hasattr(owner, name) or binds(owner, name)):
            return owner, name
    return None


def _first_missing(place: str) -> str:
    """The place, cut after the module or class that is not there."""
    module, _, path = place.partition(":")
    if not has_module(module):
        return next(above for above in _prefixes(module) if not has_module(above))
    return next(one for part in _prefixes(path) if not _locate(one := f"{module}:{part}"))


def _prefixes(dotted: str) -> Iterator[str]:
    return accumulate(dotted.split("."), "{}.{}".format)


def _candidates(place: str) -> Iterator[str]:
    """The old name comes after the new one, so that one adapter file serves a change's base too."""
    module, _, path = place.partition(":")
    moved, parts = module, list[str]()
    for part in path.split("."):
        if ":" in (new := renamed.get(part) or part):
            moved, _, new = new.partition(":")
            parts.clear()
        parts.append(new)
    yield from (f"{moved}:{'.'.join(parts)}", place, *older_places.get(place, ()))
    yield from (f"{older}:{path}" for older in older_places.get(module, ()))


def has_module(name: str) -> bool:
    try:
        return name in sys.modules or bool(importlib.util.find_spec(name))
    except ModuleNotFoundError:
        return False


def find_module(name: str) -> ModuleType | None:
    return importlib.import_module(name) if has_module(name) else None


def binds(owner: object, name: str) -> bool:
    """Whether a module binds the name on some other device, or a class's instances have it."""
    if isinstance(owner, ModuleType):
        return name in names_bound_in(vars(owner).get("__file__"))
    kinds = getattr(owner, "__mro__", ())
    members = (member for kind in kinds for member in vars(kind).values())
    methods = filter(inspect.isfunction, map(inspect.unwrap, filter(inspect.isfunction, members)))
    declared = any(name in inspect.get_annotations(kind) for kind in kinds)
    return declared or any(name in method.__code__.co_names for method in methods)


@cache
def names_bound_in(file: str | None) -> set[str]:
    """The names that a module binds at its top level, in any branch."""
    if not (file and file.endswith(".py")):
        return set()
    symbols = symtable.symtable(Path(file).read_text("utf-8"), file, "exec").get_symbols()
    return {one.get_name() for one in symbols if one.is_assigned() or one.is_imported()}


def call(
    function: Callable[..., Any], optional: Mapping[str, object] = {}, /, **given: object
) -> Any:
    """Calls by name. Of `optional` it passes what the function takes."""
    taken = parameters(function)
    extras = {name: value for name, value in optional.items() if name in taken}
    arguments = extras | keywords(function, given)
    needed = (p for p in taken.values() if p.default is p.empty)
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    if lacking := [p.name for p in needed if p.name not in arguments and p.kind not in variadic]:
        raise HarnessFault(f"this SGLang's {function.__qualname__} also needs {', '.join(lacking)}")
    return function(**arguments)


def keywords(function: Callable[..., Any], given: Mapping[str, object]) -> dict[str, object]:
    """The arguments as the function names them. Only an older release may lack one."""
    taken, spelled = parameters(function), {}
    for name, value in given.items():
        new = renamed.get(name, name)
        if own := next((one for one in (new, name) if one in taken), None):
            spelled[own] = value
        elif new and not older_places:
            raise MissingName(f"{function.__module__}:{function.__qualname__}.{name}")
    return spelled


@lru_cache(maxsize=256)
def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def respelled(text: str, spellings: Mapping[str, str | None]) -> str:
    """The text with each renamed identifier replaced. Moves are left alone."""
    plain = {old: new for old, new in spellings.items() if new and new.isidentifier()}
    return re.sub(r"\w+", lambda word: plain.get(word[0], word[0]), text)


def missing_name(error: BaseException) -> str | None:
    """One line, if the error comes from a name that SGLang and specdiff no longer share."""
    if isinstance(error, MissingName):
        return str(error)
    if isinstance(error, HarnessFault) and error.__cause__:
        error = error.__cause__
    owner = getattr(error, "obj", None)
    kind = owner if isinstance(owner, type) else type(owner)
    if not isinstance(error, ImportError | AttributeError):
        return None
    if not raised_by_specdiff(error):
        if older_places or not isinstance(owner, Fake):
            return None
        return (
            f"this SGLang asks specdiff's {kind.__name__} for {error.name}; give its old name as"
            f' RENAMED = {{...: "{error.name}"}}, or add it with adapt(), {_HOW}'
        )
    if isinstance(error, ImportError):
        name = re.match(r"cannot import name '(\w+)'", str(error))
        place = f"{error.name}:{name[1]}" if name else str(error.name)
    elif isinstance(owner, ModuleType):
        place = f"{owner.__name__}:{error.name}"
    else:
        kind = next((k for k in kind.__mro__ if k.__module__.startswith("sglang.")), kind)
        place = f"{kind.__module__}:{kind.__name__}.{error.name}"
    return str(MissingName(place)) if place.startswith("sglang.") else None
