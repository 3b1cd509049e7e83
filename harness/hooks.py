"""The only code that patches. A hook finds its target or fails by name, and can be undone."""

import importlib
import importlib.abc
import importlib.util
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial, wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, Literal
from unittest import mock

from specdiff.harness import names
from specdiff.harness.faults import Fake
from specdiff.harness.names import MissingName, Name

ACTS_FOR_CODE_UNDER_TEST = True
Function = Callable[..., Any]
HOOKS: list["Hook"] = []  # all that have been declared, for `doctor`
calls: Counter[str] = Counter()  # by target
_misfits: dict[str, MissingName] = {}


@dataclass(frozen=True, eq=False)
class Hook:
    """One change to SGLang. The functions below it make the usual ones."""

    target: Name
    kind: Literal["replace", "wrap", "decorate"]
    replacement: Any
    must_run: bool = False  # in each case that passes; not for `decorate`, which counts no calls
    everywhere: bool = False  # also in each loaded module of SGLang that has imported it

    def __post_init__(self) -> None:
        HOOKS.append(self)

    def resolve(self) -> tuple[Any, str] | None:
        """Where it goes; None if its target is excused. Raises MissingName if it does not fit."""
        if self.target.is_excused and not self.must_run:
            return None
        owner, name = self.target.locate()
        original, own = getattr(owner, name, None), self.replacement
        if self.kind != "replace" and isinstance(owner, type) and not hasattr(owner, name):
            raise MissingName(self.target.place)  # Its methods only mention the name.
        comparable = self.kind != "decorate" and all(map(inspect.isfunction, (original, own)))
        if comparable and not _takes_calls_of(inspect.unwrap(original), own, self.kind == "wrap"):  # type: ignore[arg-type]
            raise self._misfit(original)
        return owner, name

    def _misfit(self, original: Any) -> MissingName:
        now = ", ".join(names.parameters(original))
        return MissingName(self.target.place, f"has {{}}({now}), which specdiff's hook misfits")

    def apply(self) -> ExitStack:
        """Makes the change. Closing the result undoes it."""
        undo = ExitStack()
        if found := self.resolve():
            (owner, name), original = found, getattr(*found, None)
            value = self._value(original)
            modules = _sglang_modules() if self.everywhere else ()
            importers = (module for module in modules if vars(module).get(name) is original)
            for holder in {owner, *importers} if self.everywhere else [owner]:
                undo.enter_context(mock.patch.object(holder, name, value, create=True))
        return undo

    def _value(self, original: Any) -> Any:
        if self.kind == "decorate":
            return self.replacement(original)
        if self.kind == "replace" and not self.must_run:
            return self.replacement
        run = partial(self.replacement, original) if self.kind == "wrap" else self.replacement

        @wraps(original, updated=())
        def counted(*args: object, **kwargs: object) -> object:
            calls[self.target.place] += 1
            try:
                return run(*args, **kwargs)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:
                    raise
                raise self._misfit(original) from None  # It was never entered.

        return counted


def replace(place: str, value: object, **how: bool) -> Hook:
    return Hook(Name(place), "replace", value, **how)


def replace_in(module: str, **values: object) -> list[Hook]:
    return [replace(f"{module}:{name}", value) for name, value in values.items()]


def returning(place: str, result: object = None, **how: bool) -> Hook:
    return replace(place, lambda *args, **kwargs: result, **how)


def wrap(place: str, **how: bool) -> Callable[[Function], Hook]:
    """Makes a hook of a function that is called with the original, and then with its arguments."""
    return lambda wrapper: Hook(Name(place), "wrap", wrapper, **how)


def decorate(place: str, decorator: Function, **how: bool) -> Hook:
    return Hook(Name(place), "decorate", decorator, **how)


@contextmanager
def installed(hooks: Iterable[Hook]) -> Iterator[None]:
    """Applies the hooks in order, so that a later one wraps an earlier one."""
    hooks, before = list(hooks), calls.copy()
    with ExitStack() as undo:
        for hook in hooks:
            undo.enter_context(hook.apply())
        yield
    for place in (hook.target.place for hook in hooks if hook.must_run):
        if calls[place] == before[place]:
            raise MissingName(place, "never calls {}, which specdiff hooks")


def install_for(users: Iterable[str], hooks: Iterable[Hook]) -> None:
    """Applies the hooks for good. One that does not fit stops only its users; "" is everybody."""
    for hook in hooks:
        try:
            hook.apply()
        except MissingName as error:
            _misfits.update(dict.fromkeys(users, error))


def require_installed(users: Iterable[str]) -> None:
    for user in _misfits.keys() & {"", *users}:
        raise _misfits[user]


def setting(name: Name, value: object, on: object = None) -> ExitStack:
    """Sets a name to a value of the moment, or that attribute of the instance `on`."""
    if name.is_excused:
        return ExitStack()
    owner, attribute = name.locate()
    return _patched(owner if on is None else on, {attribute: value})


def replace_on(instance: object, **methods: Function) -> None:
    """Replaces methods of one object that specdiff has built."""
    for name, method in methods.items():
        if not hasattr(instance, name):
            raise MissingName(f"{type(instance).__module__}:{type(instance).__name__}.{name}")
        setattr(instance, name, method)


def patch_library(owner: Any, **values: object) -> ExitStack:
    """Sets attributes in torch, Triton or another library. Closing the result undoes it."""
    home = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", "")
    assert not home.startswith("sglang."), "a name of SGLang's needs a Hook"
    return _patched(owner, values)


def add_global(module: Name, name: str, value: object) -> ExitStack:
    """Gives the module that holds this name one more global, as one that hides a built-in."""
    return ExitStack() if module.is_excused else _patched(module.locate()[0], {name: value})


def replace_module(name: str, value: object) -> ExitStack:
    """Makes imports get this object. With None, they look for the module anew."""
    if name.startswith("sglang.") and not names.older_places:
        # Its file is looked for, since importing its package may need a GPU.
        stem = Path(sys.modules["sglang"].__path__[0], *name.split(".")[1:])
        if not (stem.is_dir() or stem.with_suffix(".py").exists()):
            name = _moved(name)
    undo, package = ExitStack(), sys.modules.get(name.rpartition(".")[0])
    before = sys.modules.pop(name, None)
    undo.callback(sys.modules.update, {name: before} if before else {})
    undo.callback(sys.modules.pop, name, None)
    if value is not None:
        sys.modules[name] = value  # type: ignore[assignment]
        undo.enter_context(_patched(package, {name.split(".")[-1]: value} if package else {}))
    return undo


def _moved(module: str) -> str:
    parent, _, last = module.rpartition(".")
    if not (new := names.renamed.get(last)):
        raise MissingName(module)
    return new if "." in new else f"{parent}.{new}"


def _patched(owner: object, values: dict[str, object]) -> ExitStack:
    undo = ExitStack()
    for name, value in values.items():
        undo.enter_context(mock.patch.object(owner, name, value, create=True))
    return undo


@lru_cache(maxsize=512)
def _takes_calls_of(original: Function, replacement: Function, wrapping: bool) -> bool:
    """Whether some way of calling the original, by position or by name, suits the replacement."""
    every = list(names.parameters(original).values())
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in every):
        return True
    signature = inspect.signature(partial(replacement, None) if wrapping else replacement)
    for given in range(len(every) + 1):
        passed = [p for at, p in enumerate(every) if at < given or p.default is p.empty]
        for split in range(sum(p.kind != p.KEYWORD_ONLY for p in passed) + 1):
            try:
                signature.bind(*passed[:split], **{p.name: p for p in passed[split:]})
            except TypeError:
                continue
            return True
    return False


def _sglang_modules() -> list[ModuleType]:
    return [module for name, module in list(sys.modules.items()) if name.startswith("sglang.")]


def follow_renames() -> None:
    """Keeps each old name of the adapter file readable, in each module of SGLang as it loads."""
    execute = SourceFileLoader.exec_module

    def executed(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if module.__name__.startswith("sglang."):
            _add_old_names(module)

    patch_library(SourceFileLoader, exec_module=executed)
    sys.meta_path.insert(0, _MovedModules())
    for old, new in names.renamed.items():
        if new and new.isidentifier():  # SGLang asks our own objects by the new name.
            setattr(Fake, new, _Alias(old))


def _add_old_names(module: ModuleType) -> None:
    scope = vars(module)
    classes = [c for c in scope.values() if isinstance(c, type) and c.__module__ == module.__name__]
    for old, new in names.renamed.items():
        for kind in classes if new and new.isidentifier() else ():
            if not hasattr(kind, old) and (new in vars(kind) or names.binds(kind, str(new))):
                setattr(kind, old, _WritableAlias(str(new)))
    own = scope.get("__getattr__")

    def fallback(name: str) -> object:
        if ":" in (new := names.renamed.get(name) or "") and not new.startswith(module.__name__):
            return resolve_name(new)
        if new.rpartition(":")[2] in scope:
            return scope[new.rpartition(":")[2]]
        if own:
            return own(name)
        raise AttributeError(f"module {module.__name__!r} has no {name!r}", name=name, obj=module)

    scope["__getattr__"] = fallback


@dataclass(frozen=True)
class _Alias:
    name: str

    def __get__(self, instance: object, kind: type) -> object:
        return getattr(kind if instance is None else instance, self.name)


class _WritableAlias(_Alias):
    def __set__(self, instance: object, value: object) -> None:
        setattr(instance, self.name, value)


class _MovedModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if not name.startswith("sglang."):
            return None
        home, new = sys.modules[parent].__name__, names.renamed.get(last)
        if not new or ":" in new or PathFinder.find_spec(name, path):
            new = last
        new = new if "." in new else f"{home}.{new}"
        return ModuleSpec(name, self, origin=new) if new != name and names.has_module(new) else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(vars(module)["__spec__"].origin)
