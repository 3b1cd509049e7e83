"""A resolved deployment, in a few lines."""

from collections.abc import Iterator

from specdiff.cases.serving.parts import algorithm_of, speculation_of
from specdiff.cases.serving.records import Layer, Model, Served


def describe_served(served: Served) -> Iterator[str]:
    yield from describe_model("target", served.target)
    yield from describe_model("draft", served.draft) if served.draft else ()
    if algorithm := algorithm_of(served):
        sizes = "topk {topk}, {steps} steps, {draft_tokens} draft tokens"
        yield f"speculation: {algorithm.name}, {sizes.format(**speculation_of(served))}"
    else:
        yield f"speculation: {served.worker or 'none'}"
    overlap = "off" if served.flags["disable_overlap_schedule"] else "on"
    yield (
        f"server: pages of {served.flags['page_size']}, context {served.context_len:,}, overlap"
        f" {overlap}, decode graphs {served.decode_graphs}, prefill graphs {served.prefill_graphs}"
    )


def describe_model(role: str, model: Model) -> Iterator[str]:
    cache = model.dtype if model.kv_dtype == "auto" else model.kv_dtype
    yield f"{role}: {model.name} on {model.backend}, {model.dtype}, KV cache in {cache}"
    yield from (f"  {_layer(layer, model)}" for layer in model.layers)
    if model.state != "none":
        yield f"  {model.state} layers, which are tested with few and small heads"


def _layer(layer: Layer, model: Model) -> str:
    size = "/".join(map(str, dict.fromkeys((layer.head_dim, layer.v_head_dim))))
    features = {
        f"{layer.q_heads} query and {layer.kv_heads} KV heads of {size} on each rank": True,
        "MLA": model.mla,
        f"sparse, top {model.index_topk}": model.index_topk,
        f"window {layer.window}": layer.window,
        f"chunk {layer.chunk}": layer.chunk,
        "in a pool of their own": model.swa_pool and (layer.window or layer.chunk),
        "sinks": layer.sinks,
        f"softcap {layer.softcap}": layer.softcap,
        f"temperature from {layer.temperature_len}": layer.temperature_len,
        "bidirectional": layer.bidirectional,
    }
    return ", ".join(text for text, has in features.items() if has)
