"""What SGLang is asked about a deployment, and what it answers."""

from typing import Any

import msgspec


class Launch(msgspec.Struct, frozen=True):
    """A server's command line, with nothing left to expand."""

    arguments: tuple[str, ...] = ()
    variables: dict[str, str] = {}  # SGLang's own
    mounts: dict[str, str] = {}  # a container's folders, with the host's
    unread: tuple[str, ...] = ()  # files that may set more variables
    strays: tuple[str, ...] = ()  # flags and variables of the text that the server would not get


class Question(msgspec.Struct, frozen=True, kw_only=True):
    launch: Launch = Launch()
    preset: str = ""
    model_config: str = ""
    trust_remote_code: bool = False


class Layer(msgspec.Struct, frozen=True, order=True):
    """A kind of attention layer on one rank. Its fields are named as a case's are."""

    q_heads: int
    kv_heads: int
    head_dim: int
    v_head_dim: int
    window: int = 0
    chunk: int = 0
    sinks: bool = False
    softcap: int = 0
    temperature_len: int = 0
    bidirectional: bool = False


class Model(msgspec.Struct, frozen=True, kw_only=True):
    """A target or a draft, as its runner would have it."""

    name: str
    backend: str
    dtype: str
    kv_dtype: str
    layers: tuple[Layer, ...]
    mla: bool = False
    swa_pool: bool = False
    state: str = "none"
    index_topk: int = 0
    own_chain: bool = False
    index_share: bool = False
    mrope: bool = False
    oddities: tuple[str, ...] = ()  # what it has that no case can describe
    module: str = ""  # of its class, in `srt/models`
    config: dict[str, Any] = {}  # as its file has it; empty for a draft in the target's checkpoint


class Served(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    target: Model
    draft: Model | None
    context_len: int
    worker: str  # the class that speculates
    decode_graphs: str  # SGLang's name for their kind, or "disabled"
    prefill_graphs: str
    verify_mode: str
    plans_early: bool
    flags: dict[str, Any]  # all of them, resolved
    given: tuple[str, ...]  # those that the user has moved from their defaults
    variables: tuple[str, ...]  # those of the user's that SGLang reads, but for the harmless
    notes: tuple[str, ...]
    unknown: tuple[str, ...]  # settings that a config which cannot be read would decide


class Rejected(msgspec.Struct, frozen=True, tag=True):
    reason: str


Answer = Served | Rejected
