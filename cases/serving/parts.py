"""Splits what SGLang would serve into searches: one for each kind of layer, and histories."""

import re
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.algorithms.record import Algorithm
from specdiff.cases.case import CONTEXT_MARGIN, Case, Request
from specdiff.cases.features import SWITCHES, WORDS
from specdiff.cases.features.disaggregation import MISSED
from specdiff.cases.features.ranks import OF_PEERS
from specdiff.cases.generate import LONG_LENGTHS
from specdiff.cases.serving.records import Layer, Model, Served
from specdiff.cases.validity import MLA_HEAD_DIM, RANGES
from specdiff.cases.where import Where
from specdiff.reference.modes import SINGLE_FORWARD_MODES, Mode

LONGEST_CONTEXT = RANGES["context_len"][1]
_EXPERTS = SWITCHES["experts"].flags["ep_size"]  # as many as a history has ranks
_IS_NEXTN = re.compile("nextn|mtp")
# A server with one of these counts as tested for it, so each of its histories has it.
_ALWAYS_ON = (
    "kernel_copies",
    "deterministic",
    "no_graph_padding",
    "full_prefill_graph",
    "replay_ssm",
    "kv_canary",
    "plan_stream",
)
Settings = Mapping[str, object]


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """One search. With no backend or no modes, it takes the defaults."""

    name: str
    where: str
    backend: str = ""
    modes: tuple[Mode, ...] = ()
    costly: bool = False  # whether it gets only one case for each mode and execution
    overridden: bool = False  # whether --backend has replaced the deployment's own
    # In `model` mode: its own configs, made tiny, as JSON.
    model_config: str = ""
    draft_config: str = ""


def algorithm_of(served: Served) -> Algorithm | None:
    """None without speculation, and for a worker that specdiff has no record of."""
    alike = {a.name: a for a in ALGORITHMS.values() if a.worker == served.worker}
    named = alike.get(str(served.flags["speculative_algorithm"]).lower())
    return named or next(iter(alike.values()), None)


def speculation_of(served: Served) -> dict[str, int]:
    if not (algorithm := algorithm_of(served)):
        return {"topk": 0}
    topk = served.flags["speculative_eagle_topk"] or 1
    size = served.flags["speculative_num_draft_tokens"]
    grows_trees = topk > 1 and algorithm.name != "ngram"
    steps = served.flags["speculative_num_steps"] if grows_trees else size - 1
    return {"topk": topk, "steps": steps, "draft_tokens": size}


def model_parts(model: Model) -> list[Part]:
    """For a model alone, with everything of its server left open."""
    backend, common = "dsa" if model.index_topk else "", {"dtype": model.dtype, "switches": 0}
    parts = [Part(name, _where(own | common), backend) for name, own in _kinds("model", model)]
    if model.state != "none":
        parts.append(Part("recurrent layers", f"state={model.state},switches=0", "fa3"))
    return parts


def parts_of(served: Served) -> list[Part]:
    algorithm = algorithm_of(served)
    passes = algorithm.passes if algorithm else (Mode.EXTEND, Mode.DECODE)
    passes += (Mode.MIXED,) if served.flags["enable_mixed_chunk"] else ()
    if speculation_of(served).get("steps", 0) < 2:  # The first step's drafts come from an extend.
        passes = tuple(mode for mode in passes if mode != Mode.DRAFT_DECODE)
    # A frozen draft decodes through the target's layers, which only a history shows.
    own = [m for m in passes if not m.record.on_draft and not (algorithm and m == Mode.DECODE)]
    parts = list(_passes(served, "target", served.target, own))
    if algorithm and served.draft:
        drafting = [mode for mode in passes if mode.record.on_draft]
        drafting += [Mode.TARGET_VERIFY] if algorithm.drafts_blocks else []
        parts += _passes(served, "draft", served.draft, drafting)
    return [*parts, histories_of(served, algorithm)] if algorithm else parts


def _passes(served: Served, role: str, model: Model, modes: list[Mode]) -> Iterator[Part]:
    for mode in modes:
        server = _of_pass(served, model, mode)
        backend = _serving(served, model, mode)
        kinds = list(_kinds(role, model))
        limit = min(served.context_len, LONGEST_CONTEXT)
        # Tables as wide as a long context would make each short case slow.
        is_long = limit > LONG_LENGTHS[-1]
        context = f"context_len{'<=' if is_long else '='}{limit}"
        for name, layers in kinds:
            unpooled = mode.record.on_draft and not (model.swa_pool or model.mla)
            own = server | layers | {"swa_target": unpooled and served.target.swa_pool}
            yield Part(name, f"{_where(own)},{context}", backend, (mode,))
        if kinds and not mode.record.prefills:
            where = _at(limit, server | kinds[-1][1])
            yield Part(f"{role}'s context limit", where, backend, (mode,), costly=True)
        if model.state != "none" and role == "target":
            recurrent = server | {"state": model.state, "algorithm": "eagle", "compact": 0}
            recurrent = {k: v for k, v in recurrent.items() if k != "kv_dtype"}
            yield Part("recurrent layers", _where(recurrent), backend, (mode,))


def _at(limit: int, settings: Settings) -> str:
    """A request at the limit. Page tables do not depend on the heads, so those are the smallest."""
    heads = {"q_heads": 1, "kv_heads": 1, "head_dim": 64, "v_head_dim": 64}
    if settings["head_dim"] == MLA_HEAD_DIM:
        heads = {"q_heads": 8}
    alone = {"few_marks": 1, "seq_len": limit - CONTEXT_MARGIN, "padding": 0, "spare": 0}
    return _where({**settings, **heads, **alone, "context_len": limit})


def _of_pass(served: Served, model: Model, mode: Mode) -> dict[str, object]:
    algorithm = algorithm_of(served)
    own_verify = algorithm and algorithm.own_verify and mode == Mode.TARGET_VERIFY
    speculates = algorithm and (not algorithm.own_verify or own_verify)
    settings: dict[str, object] = {
        "algorithm": algorithm.name if algorithm and own_verify else "eagle",
        **(speculation_of(served) if speculates else {"topk": 0}),
        "page_size": served.flags["page_size"],
        "dtype": model.dtype,
        "kv_dtype": _kv_dtype(model),
        "switches": 0,
    }
    if algorithm and algorithm.name == "uno" and settings["topk"] != 1:
        del settings["steps"]  # Its trees are deeper than its steps.
    if served.decode_graphs == "disabled":
        settings["execution"] = "eager"
    if not served.plans_early:
        settings["late_tree"] = 0
    if served.verify_mode != "compact":
        settings["compact"] = 0
    if model.index_topk:  # Only a history has a sparse model's FP8 cache.
        settings["kv_dtype"] = "auto"
    return settings


def _kv_dtype(model: Model) -> str:
    return model.kv_dtype if model.kv_dtype in WORDS["kv_dtype"] else "auto"


def _serving(served: Served, model: Model, mode: Mode) -> str:
    """A hybrid of two backends verifies with the first, unless it is told otherwise."""
    told = served.flags["speculative_attention_mode"] == "decode" and mode.speculative
    return model.backend.split("+")[-1] if told else model.backend


def _kinds(role: str, model: Model) -> Iterator[tuple[str, dict[str, object]]]:
    """A case has one shape of heads, and may have full layers beside its local ones."""
    local = [layer for layer in model.layers if layer.window or layer.chunk]
    mixed = bool(local) and len(local) < len(model.layers)
    beside = {msgspec.structs.replace(layer, window=0, chunk=0) for layer in local}
    for layer in (*(x for x in model.layers if x not in (*local, *beside)), *local):
        is_local = layer in local
        settings: dict[str, object] = msgspec.structs.asdict(layer) | {
            "full_layers": is_local and (mixed or model.swa_pool),
            "swa_pool": is_local and model.swa_pool,
            "mla": model.mla,
            "index_topk": model.index_topk,
            "own_chain": model.own_chain,
            "bidirectional_decoder": 0,
        }
        yield f"{role}'s {_reach(layer)} layers", settings


def _reach(layer: Layer) -> str:
    return "window" if layer.window else "chunked" if layer.chunk else "full"


def histories_of(served: Served, algorithm: Algorithm) -> Part:
    """The toy models have the kinds of the deployment's layers, in their own small sizes."""
    flags, model, draft = served.flags, served.target, served.draft
    strategy, local_draft = flags["mamba_radix_cache_strategy"], draft and draft.layers
    settings: dict[str, object] = {
        "algorithm": algorithm.name,
        **speculation_of(served),
        "page_size": flags["page_size"],
        "dtype": model.dtype,
        "kv_dtype": _kv_dtype(model),
        "mla": model.mla,
        "state": model.state,
        "sparse": bool(model.index_topk),
        "own_chain": model.own_chain,
        "index_share": model.index_share and algorithm.name == "eagle",
        "swa_pool": model.swa_pool and any(x.window or x.chunk for x in model.layers),
        "sinks": any(layer.sinks for layer in model.layers),
        "overlap": not flags["disable_overlap_schedule"],
        "adaptive": flags["speculative_adaptive"],
        "rejection": flags["speculative_use_rejection_sampling"],
        **ranks_of(served),
        "hicache": has_hicache(served),
        "ragged": algorithm.drafts_blocks and served.verify_mode != "static",
        "compact": algorithm.drafts_blocks and served.verify_mode == "compact",
        "no_buffer": model.state != "none" and strategy == "no_buffer",
        "lazy_buffer": model.state != "none" and strategy == "extra_buffer_lazy",
        "by_frequency": algorithm.name == "ngram"
        and flags["speculative_ngram_match_type"] == "PROB",
    }
    # What the server allows may be drawn; what it does not is ruled out.
    allowed = {
        "mixed_chunk": flags["enable_mixed_chunk"],
        "prefill_chunk": (flags["chunked_prefill_size"] or 0) > 0,
        "prefill_graph": served.prefill_graphs != "disabled",
        "hidden_states": flags["enable_return_hidden_states"] or flags["return_hidden_states_mode"],
        "token_map": flags["speculative_token_map"] or algorithm.name == "eagle3",
        "draft_window": flags["speculative_draft_window_size"],
        "local_draft": any(layer.window or layer.chunk for layer in local_draft or ()),
    }
    settings |= {name: 0 for name, may in allowed.items() if not may}
    settings["execution"] = "eager" if served.decode_graphs == "disabled" else "graph"
    settings |= _switch_settings(served)
    sized = (
        f"{name}{'>' if any(getattr(layer, name) for layer in model.layers) else '='}0"
        for name in ("window", "chunk", "softcap")
    )
    backend = _serving(served, model, Mode.TARGET_VERIFY)
    return Part("histories", ",".join((_where(settings), *sized)), backend, (Mode.LOOP,))


def ranks_of(served: Served) -> dict[str, int]:
    """Its kinds of parallelism, each with two ranks. Those that no history has are left out."""
    flags, algorithm = served.flags, algorithm_of(served)
    role = flags.get("disaggregation_mode")
    apart = role == "prefill" or (role == "decode" and not has_hicache(served))
    apart = apart and not flags["enable_mixed_chunk"]
    prefills, target = apart and role == "prefill", served.target
    plain = target.state == "none" and not (target.index_topk or target.swa_pool)
    staged = (flags.get("pp_size") or 1) > 1 and plain
    return {
        "dp_attention": flags["attn_dp_size"] > 1,
        "attn_tp": 1 + ((flags.get("tp_size") or 1) > flags["attn_dp_size"]),
        "pp": 1 + (staged and algorithm is EAGLE and role not in ("prefill", "decode")),
        "disaggregated": apart,
        "prefill_pp": staged and prefills,
        "prefill_dp": flags["attn_dp_size"] > 1 and prefills and not staged,
        "prefill_tp": 0,  # One server's flags do not tell the other's.
    }


def has_hicache(served: Served) -> bool:
    return bool(served.flags.get("enable_hierarchical_cache"))


def _switch_settings(served: Served) -> dict[str, int]:
    """Rules out the switches that the server lacks, and turns on those that it is tested for."""
    flagged, layers = switches_of(served), served.draft.layers if served.draft else ()
    # These are not the server's to choose.
    possible = {*flagged, "prompt_logprobs", "second_rank", "every_graph", "memory_budget"}
    possible |= {"long_prompts", "online_estimator"}  # The second goes by the draft's files.
    possible |= {"late_transfers", "failed_transfer", "fragmented", "late_registration", *MISSED}
    # Two servers return masks only with a variable.
    possible.add("reserved_tokens" if ranks_of(served)["disaggregated"] else "sampling_masks")
    possible |= {"scarce_windows", "prefill_pp", "prefill_dp"}  # `ranks_of` sets the last two.
    possible |= {"mrope"} if served.target.mrope else set()
    possible |= {"sliding_draft"} if any(layer.window for layer in layers) else set()
    if served.draft and _IS_NEXTN.search(served.draft.module):
        possible.add("packed_draft")
    absent = (s.name for s in SWITCHES.values() if s.name not in possible)
    return dict.fromkeys(absent, 0) | {name: 1 for name in flagged if name in _ALWAYS_ON}


def switches_of(served: Served) -> list[str]:
    """The switches whose flags the server has, and that its histories can have."""
    if not (algorithm := algorithm_of(served)):
        return []
    server = Case(
        Mode.LOOP,
        (),
        algorithm=algorithm.name,
        topk=speculation_of(served)["topk"],
        execution="eager" if served.decode_graphs == "disabled" else "graph",
        prefill_graph="disabled" not in (served.decode_graphs, served.prefill_graphs),
        dp_attention=served.flags["attn_dp_size"] > 1,
        hicache=has_hicache(served),
        ragged=served.verify_mode != "static",
        compact=served.verify_mode == "compact",
        mla=served.target.mla,
        index_topk=served.target.index_topk,
        adaptive=bool(served.flags["speculative_adaptive"]),
        state=served.target.state,  # type: ignore[arg-type]
    )
    backends = set(_serving(served, served.target, Mode.TARGET_VERIFY).split("+"))
    flags = served.flags | {"cuda_graph_backend_prefill": served.prefill_graphs}
    flags["ep_size"] = _EXPERTS if (served.flags.get("ep_size") or 1) > 1 else 1
    named = [
        switch.name
        for switch in SWITCHES.values()
        if (switch.flags and all(flags.get(name) == value for name, value in switch.flags.items()))
        or (switch.name == "plan_stream" and served.plans_early)
        if switch.name != "memory_budget"  # Every server has one.
        if switch.fits(server) and backends <= {*(switch.served_by or backends)}
    ]
    # The switches of ranks and servers can tell whether they fit only once those are drawn.
    ranks = ranks_of(served)
    laid_out = server.replace(
        requests=(Request(1),),
        pp=ranks["pp"],
        disaggregated=bool(ranks["disaggregated"]),
        swa_pool=served.target.swa_pool,
        switches=(*named, *(name for name in ("prefill_pp", "prefill_dp") if ranks[name])),
    )
    return [name for name in named if name not in OF_PEERS or SWITCHES[name].fits(laid_out)]


def _where(settings: Settings) -> str:
    return str(Where.parse(",".join(f"{field}={value}" for field, value in settings.items())))


def narrowed(
    parts: Sequence[Part], backends: Sequence[str], modes: Sequence[Mode], given: Where
) -> list[Part]:
    """The parts, under the user's own choice of backends, modes and conditions."""
    chosen = []
    for part in parts:
        if own := [
            mode for mode in modes if mode in part.modes or not (part.modes or mode == Mode.MODEL)
        ]:
            chosen.append(msgspec.structs.replace(part, modes=tuple(own)))
    missing = [
        mode
        for mode in modes
        if mode != Mode.MODEL and not any(mode in part.modes for part in chosen)
    ]
    if missing and parts:  # Such as idle: the target's layers, in a mode that has no part.
        chosen.append(msgspec.structs.replace(parts[0], modes=tuple(missing)))
    named = given.fields
    if {"seq_len", "context_len", "prefix_len", "batch_size"} & named:
        parts, chosen = ([p for p in some if not p.costly] for some in (parts, chosen))
    return [
        msgspec.structs.replace(
            part,
            backend=backend,
            where=str(_fitting(part, named) & given),
            overridden=part.backend not in ("", backend),
        )
        for part in (chosen if modes else parts)
        for backend in backends or (part.backend,)
    ]


def _fitting(part: Part, named: frozenset[str]) -> Where:
    where = Where.parse(part.where).without(named | {"switches"} if named & {*SWITCHES} else named)
    if named & {"switches", "algorithm", "execution", "prefill_graph", "state", "topk"}:
        where = where.without(where.excludes_zero & {*SWITCHES})  # They may no longer fit.
    if (
        part.name != "histories"
        and part.modes
        and Mode.MODEL not in part.modes
        and not {*part.modes} & {*SINGLE_FORWARD_MODES}
    ):
        return where.of(("topk", "steps", "draft_tokens", "page_size", "execution", "dtype"))
    return where
