"""Kernel packages whose version is not the one that SGLang requires, and the errors they cause."""

import importlib.metadata
import re
import sys
import tomllib
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

# Each kernel package, and the module that it installs.
KERNEL_PACKAGES = {
    "sglang-kernel": "sgl_kernel",
    "sgl-fa3": "sgl_fa3",
    "sgl-flash-mla": "flash_mla",
    "flashinfer-python": "flashinfer",
    "flash-attn-4": "flash_attn",
    "nvidia-cutlass-dsl": "cutlass",
    "quack-kernels": "quack",
}
# Kernels that sglang-kernel shipped before they got a package of their own.
_MOVED_OUT = {"sgl-fa3": "FA3", "sgl-flash-mla": "FlashMLA"}
# How Python, torch's operators and TVM's FFI each refuse a call that does not fit a signature.
_WRONG_CALL = re.compile(
    r"unexpected keyword|positional argument|required keyword-only|multiple values for"
    r"|Unknown keyword argument|expected at most \d+ argument|is missing value for argument"
    r"|Mismatched (number of arguments|type on argument)"
)
_FAILED_BUILD = re.compile(r"ninja|nvcc|undefined symbol", re.IGNORECASE)


@dataclass(frozen=True)
class Mismatch:
    package: str
    installed: str
    required: str

    def __str__(self) -> str:
        return f"{self.package} is {self.installed}, but this SGLang requires {self.required}"


def mismatches(sglang_root: Path) -> list[Mismatch]:
    """The installed kernel packages whose version this SGLang does not accept."""
    return [
        Mismatch(package, installed, str(wanted))
        for package, wanted in _required_kernels(sglang_root)
        if (installed := _installed(package)) and not wanted.contains(installed, prereleases=True)
    ]


def substitutes(sglang_root: Path) -> list[str]:
    """A line for each kernel that is taken from sglang-kernel, since its own package is absent."""
    older = _installed("sglang-kernel")
    return [
        f"{_MOVED_OUT[package]} is the older build in sglang-kernel {older},"
        f" not the {package}{wanted} that this SGLang requires"
        for package, wanted in _required_kernels(sglang_root)
        if older and package in _MOVED_OUT and not _installed(package)
    ]


def _required_kernels(sglang_root: Path) -> Iterator[tuple[str, SpecifierSet]]:
    for requirement in requirements(sglang_root):
        package, marker = canonicalize_name(requirement.name), requirement.marker
        if package in KERNEL_PACKAGES and (not marker or marker.evaluate({"extra": ""})):
            yield package, requirement.specifier


def _installed(package: str) -> str:
    return next((one.version for one in importlib.metadata.distributions(name=package)), "")


def mismatch_behind(error: BaseException) -> Mismatch | None:
    """The kernel package whose wrong version explains the error, if there is one."""
    if not (sglang := sys.modules.get("sglang")):
        return None
    blamed = _blamed_modules(error)
    candidates = mismatches(Path(sglang.__path__[0]).parent) if blamed else []
    return next((m for m in candidates if KERNEL_PACKAGES[m.package] in blamed), None)


def requirements(root: Path) -> list[Requirement]:
    """SGLang's requirements: from a checkout's pyproject.toml, else from installed metadata."""
    if (file := root / "pyproject.toml").exists():
        project = tomllib.loads(file.read_text(encoding="utf-8")).get("project", {})
        if project.get("name") == "sglang":
            return list(map(Requirement, project.get("dependencies", ())))
    installs = importlib.metadata.distributions(name="sglang", path=[str(root)])
    return list(map(Requirement, next((one.requires or [] for one in installs), [])))


def _blamed_modules(error: BaseException) -> set[str]:
    """The kernel modules whose interface the error is about. A wrong value blames none."""
    text, names = str(error), []
    frames = traceback.walk_tb(error.__traceback__)
    callers = [frame.f_globals.get("__name__") for frame, _ in frames]
    if isinstance(error, ImportError):
        names = [error.name, *callers]
    elif isinstance(error, AttributeError):
        owner = error.obj
        names = [getattr(owner, "__name__", None), type(owner).__module__]
        names += re.findall(r"'_OpNamespace' '(\w+)'", text)
    elif _WRONG_CALL.search(text):
        names = [*callers, *re.findall(r"(\w+)::\w+", text), *_homes_of_function(text)]
    elif _FAILED_BUILD.search(text):
        names = [*callers, *re.findall(r"(\w+)/", text)]
    blamed = {name.partition(".")[0] for name in names if isinstance(name, str)}
    if cause := error.__cause__:
        blamed |= _blamed_modules(cause)
    return blamed.intersection(KERNEL_PACKAGES.values())


def _homes_of_function(message: str) -> list[str]:
    """The kernel modules that define the function which a refused call's message names."""
    called = re.split(r"[.(]", message)[0]
    packages = set(KERNEL_PACKAGES.values())
    loaded = (m for name, m in list(sys.modules.items()) if name.partition(".")[0] in packages)
    return [getattr(vars(module).get(called), "__module__", "") for module in loaded if module]
