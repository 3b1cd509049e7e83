"""Empty modules in place of packages that SGLang imports but never uses on the paths under test."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Collection
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn
from unittest import mock

from specdiff.harness.faults import HarnessFault

# Replaced only where they are not installed.
OPTIONAL_PACKAGES = (
    *("IPython", "aiohttp", "compressed_tensors", "fastapi", "gguf"),
    *("partial_json_parser", "sentencepiece", "setproctitle", "starlette", "torchvision"),
    *("uvicorn", "xgrammar", "blake3", "jsonschema", "referencing"),
)
# Always replaced when emulating. SGLang has fallbacks for sgl_kernel's other submodules, which
# an empty module would defeat.
KERNEL_MODULES = (
    *("sgl_fa3", "sgl_kernel", "sgl_kernel.flash_attn", "sgl_kernel.flash_mla"),
    *("sgl_kernel.kvcacheio", "sgl_kernel.utils", "sgl_kernel.sparse_flash_attn"),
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
        return _InertType(name, (Inert,), {})


class Inert(metaclass=_InertType):
    """Can be subclassed, built and named in annotations. An instance can do nothing."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def __class_getitem__(cls, item: object) -> type:
        return cls

    @classmethod
    def __get_pydantic_core_schema__(cls, *args: object) -> dict[str, str]:
        return {"type": "any"}


class _EmptyModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise HarnessFault(f"SGLang called {self.__name__}.{name}, which has no stand-in")

        value = _InertType(name, (Inert,), {}) if name[0].isupper() else missing
        setattr(self, name, value)
        return value


class _MockModule(_EmptyModule):
    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("__") else mock.MagicMock(name=name)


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


def tolerate_newer_transformers() -> None:
    """Lets SGLang register model types that a newer transformers already has."""
    config = importlib.import_module("transformers").AutoConfig
    register = config.register
    config.register = lambda name, cls, exist_ok=True: register(name, cls, exist_ok=True)


def replace_absent_packages() -> None:
    absent = [name for name in OPTIONAL_PACKAGES if importlib.util.find_spec(name) is None]
    if importlib.util.find_spec("meteorjson") is None:  # It has orjson's interface.
        sys.modules["meteorjson"] = importlib.import_module("orjson")
    if "torchvision" in absent:
        # transformers must find torchvision missing, not empty. SGLang's configs then still
        # register image processors with it when they are imported.
        importlib.import_module("transformers.processing_utils")
        importlib.import_module("transformers.modeling_utils")
        vars(sys.modules["transformers"])["AutoImageProcessor"] = _InertType("Absent", (Inert,), {})
    sys.meta_path.insert(0, _Finder(KERNEL_MODULES, absent))


def replace_serving_modules() -> None:
    sys.meta_path.insert(0, _Finder(SERVING_MODULES))


def replace_with_mocks(packages: Collection[str]) -> None:
    """For a process that only builds objects: these packages then take any call, and do nothing."""
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder((), packages, _MockModule))
