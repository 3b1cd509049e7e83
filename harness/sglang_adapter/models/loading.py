"""Gives real classes their seeded checkpoints, through their own `load_weights`."""

import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import torch
from torch import Tensor

from specdiff.cases.case import Case
from specdiff.cases.models.configs import draft_config, target_config
from specdiff.cases.models.records import DRAFTS, TARGETS, Tensors
from specdiff.cases.models.tiny import VOCAB_SIZE, depth_of, text_of
from specdiff.harness.environment.model_classes import entry_classes
from specdiff.harness.faults import Fake, HarnessFault
from specdiff.harness.hooks import Function, wrap
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.current import current
from specdiff.harness.sglang_adapter.models.checkpoints import share_keys_as_values, tensors_of
from specdiff.harness.sglang_adapter.models.weights import EMBEDDING, HEAD
from specdiff.harness.trace.events import Loaded

MOST_PARAMETERS = 1 << 30
_LOADER = "sglang.srt.model_loader.loader"
_AFTER_LOADING = Name(f"{_LOADER}:post_load_weights")
_POSTPROCESS = Name(f"{_LOADER}:DefaultModelLoader.postprocess_weights")


class RealRegistry(Fake):
    """Imports only the module that has the class. SGLang's own registry imports all 300."""

    def __init__(self) -> None:
        self._modules = entry_classes(releases.root())

    def get_supported_archs(self) -> list[str]:
        return list(self._modules)

    def is_arch_supported(self, architecture: str) -> bool:
        return architecture in self._modules

    def resolve_model_cls(self, architectures: list[str]) -> tuple[object, str]:
        name = architectures[0]
        if name not in self._modules:
            raise HarnessFault(f"this SGLang has no class {name}")
        entry = importlib.import_module(f"sglang.srt.models.{self._modules[name]}").EntryClass
        classes = entry if isinstance(entry, list) else [entry]
        return next(kind for kind in classes if kind.__name__ == name), name


@dataclass
class Checkpoint:
    """A model that has just been built, and what it is to hold."""

    model: Any
    is_draft: bool
    layout: Tensors
    case: Case
    values: dict[str, Tensor] = field(default_factory=dict)

    def tensors(self, changed: dict[str, Tensor] | None = None) -> Iterator[tuple[str, Tensor]]:
        depth = depth_of(target_config(self.case))
        depth += getattr(self.model, "draft_model_idx", None) or 0  # A multi-layer draft's step.
        for name, value in (self.values | (changed or {})).items():
            if not _matches(self.layout.absent, name):
                yield from tensors_of(name, value, self.model, self.layout, depth)
        known = (draft_config(self.case) or {}).get("draft_vocab_size") if self.is_draft else 0
        if known and known < VOCAB_SIZE:  # It knows every other token.
            yield "d2t", torch.arange(known, device="cpu") * (VOCAB_SIZE // known - 1)

    def held(self) -> dict[str, Tensor]:
        buffers = {k: v for k, v in self.model.named_buffers() if _matches(self.layout.buffers, k)}
        return dict(self.model.named_parameters()) | buffers

    def own(self) -> list[str]:
        """The parameters that it must take. A draft may get its target's embedding and head."""
        shared = (EMBEDDING, HEAD) if self.is_draft else ()
        names = (name for name in self.values if not any(one.search(name) for one in shared))
        return [name for name in names if not _matches(self.layout.absent, name)]

    def wrong(self) -> list[str]:
        """A rank's share can only be seen to have been filled."""
        held, converted = self.held(), "." if self.case.tp > 1 else self.layout.converted
        if self.layout.names is None:
            return []
        return [n for n in self.own() if not _holds(held[n], self.values[n], converted, n)]


def _holds(parameter: Tensor, value: Tensor, converted: str, name: str) -> bool:
    return not parameter.isnan().any() if _matches(converted, name) else parameter.equal(value)


def _matches(pattern: str, name: str) -> bool:
    return bool(pattern and re.search(pattern, name))


def _checkpoint_of(model: Any, case: Case, *, is_draft: bool) -> Checkpoint:
    layout = (DRAFTS[case.draft] if is_draft else TARGETS[case.model]).tensors
    checkpoint = Checkpoint(model, is_draft, layout, case)
    parameters = checkpoint.held()
    if (count := sum(map(Tensor.numel, parameters.values()))) > MOST_PARAMETERS:
        raise HarnessFault(f"this config has {count:,} parameters even when it is made tiny")
    salt, text = str(len(current.history.checkpoints)), text_of(target_config(case))
    if text["tie_word_embeddings"]:  # The logits would be in the hundreds.
        last_norm = {r"^(model\.)?norm\.": text["hidden_size"] ** -0.5}
        layout = msgspec.structs.replace(layout, scales=layout.scales | last_norm)
    for name, parameter in parameters.items():
        owner = model.get_submodule(name.rpartition(".")[0])
        checkpoint.values[name] = current.history.seeding(name, parameter.data, owner, layout, salt)
        share_keys_as_values(name, checkpoint.values[name], owner, text)
    return checkpoint


@wrap(f"{_LOADER}:DefaultModelLoader.load_weights", must_run=True)
def _loading(load: Function, loader: Any, *, model: Any, model_config: Any, **more: Any) -> Any:
    checkpoint = _checkpoint_of(model, current.case, is_draft=model_config.is_draft_model)
    current.history.checkpoints.append(checkpoint)
    known = checkpoint.layout.names is not None
    own = set(checkpoint.own()) if known else ()
    for name, parameter in checkpoint.held().items():
        parameter.data.copy_(checkpoint.values[name])
        if name in own and parameter.is_floating_point():
            parameter.data.fill_(torch.nan)
    if known:
        return load(loader, model=model, model_config=model_config, **more)
    _AFTER_LOADING(model)
    _POSTPROCESS(model, next(model.parameters()).device)
    return model.eval()


@wrap(f"{_LOADER}:DefaultModelLoader._get_all_weights")
def _from_the_checkpoint(read: Function, loader: Any, model_config: Any, model: Any) -> Any:
    own = current.history.checkpoints
    checkpoint = current.history.wholes[len(own) - 1] if current.case.tp > 1 else own[-1]
    return ((name, tensor.clone()) for name, tensor in checkpoint.tensors())


@wrap(_POSTPROCESS.place, must_run=True)
def _checking(postprocess: Function, model: Any, target_device: Any) -> None:
    checkpoint = current.history.checkpoints[-1]
    modules = [kind.__module__.rpartition(".")[2] for kind in type(model).__mro__]
    count = len(checkpoint.own()) if checkpoint.layout.names is not None else 0
    current.write(Loaded(checkpoint.is_draft, modules, count, checkpoint.wrong()))
    postprocess(model, target_device)


LOADING = (_loading, _from_the_checkpoint, _checking)
