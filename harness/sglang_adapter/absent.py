"""Empty modules in place of packages that SGLang imports, and never calls on the tested paths."""

import ast
import importlib.abc
import importlib.util
import linecache
import re
import sys
import traceback
from collections.abc import Collection
from functools import cache
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any, NoReturn
from unittest.mock import MagicMock

from specdiff.harness.faults import Fake, HarnessFault
from specdiff.harness.hooks import patch_library, replace_module

# Replaced only where they are not installed.
OPTIONAL_PACKAGES = (
    *("IPython", "aiohttp", "compressed_tensors", "fastapi", "gguf", "prometheus_client"),
    *("partial_json_parser", "sentencepiece", "setproctitle", "starlette", "torchvision"),
    *("uvicorn", "xgrammar", "blake3", "jsonschema", "referencing"),
)
# Replaced even where they are installed, since stand-ins are put into them.
KERNEL_MODULES = (
    *("sgl_fa3", "sgl_kernel", "sgl_kernel.flash_attn", "sgl_kernel.flash_mla", "sgl_kernel.utils"),
    "sglang.jit_kernel.dsa.cutedsl_paged_mqa_logits",
)
# The scheduler imports these. They need a web framework, and the transformers that SGLang pins.
SERVING_MODULES = (
    "sglang.srt.entrypoints.v1_loads",
    "sglang.srt.multimodal.exact_gpu_image_preprocess",
)


class _InertType(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _inert_class(name)


class Inert(Fake, metaclass=_InertType):
    """Can be subclassed, built and named in annotations. An instance can do nothing."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __class_getitem__(cls, item: object) -> type:
        return cls

    @classmethod
    def __get_pydantic_core_schema__(cls, *args: object) -> dict[str, str]:
        return {"type": "any"}


def _inert_class(name: str) -> type:
    return _InertType(name, (Inert,), {})


class _EmptyModule(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.made: dict[str, object] = {}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise HarnessFault(f"SGLang called {self.__name__}.{name}, which has no stand-in")

        return self.made.setdefault(name, _inert_class(name) if name[0].isupper() else missing)


class _MockModule(_EmptyModule):
    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("__") else MagicMock(name=name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(
        self,
        modules: Collection[str],
        packages: Collection[str] = (),
        kind: type[ModuleType] = _EmptyModule,
    ) -> None:
        self._modules, self._packages, self._kind = modules, packages, kind

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in self._modules or name.partition(".")[0] in self._packages:
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._kind(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _LastResort(_Finder):
    """Takes what no other finder has, if SGLang imports it with no fallback for its absence."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        stack = traceback.walk_stack(sys._getframe())
        frames = [(f, line) for f, line in stack if not _module_of(f).startswith("importlib._")]
        # The first is this method's. A probe with `find_spec` would come next.
        if name.startswith("sglang.") or not _module_of(frames[1][0]).startswith("sglang."):
            return None
        if "__file__" in vars(sys.modules.get(name.partition(".")[0], _EmptyModule(name))):
            return None  # The package is installed, and lacks this part.
        own = ((f.f_code.co_filename, n) for f, n in frames if _module_of(f).startswith("sglang."))
        expected = any(line in _guarded_lines(file) for file, line in own)
        return None if expected else ModuleSpec(name, self, is_package=True)


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


@cache
def _guarded_lines(file: str) -> set[int]:
    """The lines at which an ImportError would be caught."""
    lines = set[int]()
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        if isinstance(node, ast.Try):
            caught = [ast.unparse(one.type) if one.type else "Exception" for one in node.handlers]
        elif isinstance(node, ast.With):
            caught = [text for text in map(ast.unparse, node.items) if "suppress(" in text]
        else:
            continue
        # A registry that skips the modules which it cannot import has no fallback for them.
        lists_modules = re.search(r"import_module\(\w+\)", ast.unparse(node.body[0]))
        if re.search("(Import|NotFound)Error|Exception", " ".join(caught)) and not lists_modules:
            lines.update(range(node.lineno, (node.body[-1].end_lineno or 0) + 1))
    return lines


def replace_absent_packages() -> None:
    absent = [name for name in OPTIONAL_PACKAGES if importlib.util.find_spec(name) is None]
    if importlib.util.find_spec("meteorjson") is None:  # It has orjson's interface.
        replace_module("meteorjson", importlib.import_module("orjson"))
    if "torchvision" in absent:
        # transformers must find torchvision missing, not empty. SGLang's configs then still
        # register image processors with it when they are imported.
        importlib.import_module("transformers.processing_utils")
        importlib.import_module("transformers.modeling_utils")
        patch_library(sys.modules["transformers"], AutoImageProcessor=_inert_class("Absent"))
    # SGLang registers model types that a newer transformers already has.
    config = importlib.import_module("transformers").AutoConfig
    register = config.register
    patch_library(config, register=lambda name, cls, exist_ok=True: register(name, cls, True))
    sys.meta_path.insert(0, _Finder(KERNEL_MODULES, absent))
    sys.meta_path.append(_LastResort(()))
    replace_serving_modules()


def replace_serving_modules() -> None:
    sys.meta_path.insert(0, _Finder(SERVING_MODULES))


def replace_with_mocks(packages: Collection[str]) -> None:
    """For a process that only builds objects: these packages then take any call, and do nothing."""
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        replace_module(name, None)
    sys.meta_path.insert(0, _Finder((), packages, _MockModule))
