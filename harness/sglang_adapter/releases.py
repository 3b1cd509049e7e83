"""Hides the differences between SGLang's releases and branches, telling them by feature."""

import importlib
import importlib.util
import inspect
import pkgutil
from array import array
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import torch

from specdiff.cases.case import Case
from specdiff.harness.backends.markers import SourceMarker
from specdiff.harness.backends.record import Backend
from specdiff.harness.environment.sglang_names import ENTRIES, Inventory, last_name
from specdiff.harness.faults import HarnessFault
from specdiff.harness.lane import Lane

T = TypeVar("T")


@cache
def inventory() -> Inventory:
    """The names of this process's SGLang. Does not import it, since a worker may have to fork."""
    spec = importlib.util.find_spec("sglang")
    assert spec
    return Inventory(Path(spec.origin or "").parents[1])


def missing_for(backend: Backend, case: Case, lane: Lane) -> list[str]:
    """A line for each name that the case needs and this SGLang lacks."""
    backends = {part.name for part in backend.phases or (backend,)}
    words = {lane.kernels, case.mode.record.family, case.execution, case.layout.name.lower()}
    words |= {case.algorithm, *case.switches, *["recurrent"] * case.recurrent}
    if "fa3" in backends and not case.mla and case.head_dim > 256:  # It hands these to FA4.
        words.add("fa4")
    return inventory().missing({*words, *backends, *["expanded_mla"] * case.expands_mla})


def module(*names: str) -> ModuleType | None:
    """Imports the first of these modules that this SGLang has."""
    for name in names:
        try:
            found = importlib.util.find_spec(name)
        except ModuleNotFoundError:
            continue
        if found:
            return importlib.import_module(name)
    return None


def spelling(key: str) -> str:
    """What this SGLang calls an entry of the inventory."""
    return last_name(inventory().find(key) or inventory().places(key)[0])


def holder(key: str) -> tuple[Any, str]:
    """The module or class that holds an entry, or None if it is absent; and its name there."""
    place, name = inventory().find(key), spelling(key)
    return place and pkgutil.resolve_name(place.removesuffix(name).rstrip(".")), name


@cache
def lookup(key: str) -> Any:
    """An entry's value, or None if it is absent."""
    return getattr(*holder(key), None)


def replace(key: str, value: object) -> None:
    """Sets an entry. If it is absent, `missing_for` stops the cases that need it."""
    owner, name = holder(key)
    if owner:
        setattr(owner, name, value)


def following_renames(subclass: type[T]) -> type[T]:
    """Lets a subclass override, and call through `super()`, methods that have been renamed."""
    for key in vars(subclass).keys() & ENTRIES.keys():
        if (name := spelling(key)) != key:
            setattr(subclass, name, vars(subclass)[key])
            setattr(subclass.__bases__[0], key, lookup(key))
    return subclass


def call(function: Callable[..., Any], /, **available: object) -> Any:
    """Passes, by name, those of the available arguments that the function takes."""
    parameters = _parameters(function)
    needed = [name for name, p in parameters.items() if p.default is p.empty]
    if missing := [name for name in needed if name not in (*available, "args", "kwargs")]:
        raise HarnessFault(f"this SGLang's {function.__qualname__} also needs {', '.join(missing)}")
    return function(**{name: available[name] for name in parameters if name in available})


def takes(function: Callable[..., Any], name: str) -> bool:
    return name in _parameters(function)


@lru_cache(maxsize=64)
def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function).parameters)


def row_width(server_args: Any, context_len: int) -> int:
    if width := lookup("row_width"):
        return int(width(context_len))
    if extra := lookup("row_extra"):
        return context_len + int(call(extra, server_args=server_args))
    return context_len + 4 + int(server_args.speculative_num_draft_tokens or 0)


def draft_slots(server_args: Any) -> int | None:
    """How many slots one speculative step takes, if SGLang has a function that says so."""
    if two_steps := lookup("two_steps_of_slots"):
        return int(two_steps()) // 2
    one_step = lookup("one_step_of_slots")
    return one_step and int(call(one_step, server_args=server_args))


def needs_host_lengths(server_args: Any, attention: Any) -> bool:
    decide = lookup("decide_needs_cpu_seq_lens")
    return not decide or call(decide, server_args=server_args, attn_backends=[attention])


def kv_record(req: Any, field: str) -> Any:
    """The object that holds this KV field: `req.kv` in newer releases, else the request."""
    return req.kv if hasattr(getattr(req, "kv", None), field) else req


def share_ids(runner: Any, attention: Any) -> None:
    if lookup("RunnerIds") and not hasattr(attention, "attn_backends"):
        runner.runner_ids.bind_and_verify_backends([attention])


def bind_for_capture(runner: Any, batch: Any) -> None:
    """Tells a hand-made ForwardBatch where its pools are."""
    if hasattr(lookup("RunnerIds"), "bind_runner_slots"):
        runner.runner_ids.bind_runner_slots(batch)
    elif not lookup("forward_context"):
        batch.req_to_token_pool = runner.req_to_token_pool
        batch.token_to_kv_pool = runner.token_to_kv_pool


def attending(attention: Any, batch: Any) -> AbstractContextManager[object]:
    """A context in which attention layers call this backend."""
    if not (enter := lookup("forward_context")):
        batch.attn_backend = attention
        return nullcontext()
    context: AbstractContextManager[object] = enter(
        lookup("ForwardContext")(attn_backend=attention),
        **{"forward_batch": batch} if takes(enter, "forward_batch") else {},
    )
    return context


def for_the_worker(batch: Any) -> Any:
    return batch.get_model_worker_batch() if hasattr(batch, "get_model_worker_batch") else batch


def mask_buffer(attention: Any) -> tuple[Any, bool]:
    """The backend's own buffer for the tree mask, if any; and whether it covers the prefix."""
    if not hasattr(attention, "verify_mask"):
        return attention.get_verify_buffers_to_fill_after_draft()[0], True
    owned = attention.verify_mask
    return (None, True) if owned is None else (owned.buffer, owned.mode.name == "FULL_MASK")


def token_ids(tokens: list[int]) -> Any:
    """Converts tokens to the type that this SGLang's requests hold."""
    init = importlib.import_module("sglang.srt.managers.schedule_batch").Req.__init__
    as_list = str(_parameters(init)["origin_input_ids"].annotation).startswith("List")
    return tokens if as_list else array("q", tokens)


def sent_tokens(output: Any, row: int) -> list[int]:
    reader = lookup("row_output_ids")
    return list(reader(output, row) if reader else output.output_ids[row])


def free_pages(allocator: Any) -> Any:
    if hasattr(allocator, "get_all_free_pages"):
        return allocator.get_all_free_pages()
    return torch.cat([allocator.free_pages, allocator.release_pages])


def shows(marker: SourceMarker) -> bool:
    return marker.holds_in(inventory().root)


def fa4_loads_small_tiles() -> bool:
    """Whether SGLang's FA4 can load small key tiles. Reads its text: importing it needs a GPU."""
    loader = inventory().root / "sglang/kernels/ops/attention/flash_attn/cute/paged_kv.py"
    return loader.exists() and "= n_block_size // num_threads\n" not in loader.read_text()
