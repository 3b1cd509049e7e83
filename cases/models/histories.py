"""The family of histories on real classes: a pair of models, and the requests of any history."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from specdiff.cases import histories
from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case, Rules
from specdiff.cases.choices import DeadEnd
from specdiff.cases.features import operations
from specdiff.cases.features.asks import ASKS
from specdiff.cases.features.ranks import LAYOUT
from specdiff.cases.models.configs import as_toys
from specdiff.cases.models.records import DRAFTS, NO_OPTION, TARGETS, UNRECORDED, Config, Options
from specdiff.cases.models.tiny import POSITIONS, depth_of, text_of, tiny
from specdiff.cases.ranks import alone_unless_asked
from specdiff.cases.simplify import reset
from specdiff.cases.steering import Steering
from specdiff.cases.validity import HISTORY_FIELDS, fields_besides
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

MODEL_FIELDS = ("model", "draft", "model_option", "draft_option", "model_config", "draft_config")
_FIELDS = {
    *(*histories.SERVER_FIELDS, *HISTORY_FIELDS, *MODEL_FIELDS),
    *("mode", "requests", "context_len", "seed", "switches"),
}
MAX_CONTEXT = POSITIONS // 2
PAIRS = [(model, draft) for model, target in TARGETS.items() for draft in target.drafts]
PAGE_SIZES = (1, 1, 1, 1, 4, 16)  # A server's default is 1.
WITH_OPTION, LONG = 35, 20  # percent
_AS_SERVED = "overlap=1,execution=graph,topk=1,steps>1,lost_key=1"
# What a run that names no mode plays. FlashInfer's sampler would take minutes to compile, and a
# history with no occasion for one of its features would leave its pair without a verdict.
IN_EVERY_RUN = tuple(
    f"model={model},draft={draft},{_AS_SERVED},sampling=0,page_size=1,batch_size>1,"
    "prefill_graph=0,mixed_chunk=0,hicache=0"
    for model, draft in (
        ("llama3", "llama_eagle3"),
        ("qwen3", "dflash"),
        ("deepseek", "deepseek_nextn"),
    )
)


def grid(mode: Mode) -> list[Where]:
    """Each pair as it is served; then its tensors, each option, and what requests ask for."""
    plain = "model_option=none,draft_option=none"
    pairs = [f"model={model},draft={draft},{plain}" for model, draft in PAIRS]
    options = [
        *(f"model={name},model_option={o}" for name, own in TARGETS.items() for o in own.options),
        *(f"draft={name},draft_option={o}" for name, own in DRAFTS.items() for o in own.options),
    ]
    cells = itertools.chain(
        (f"{pair},lost_key=1" for pair in pairs),
        (f"{cell},every_tensor=1" for cell in (*pairs, *options)),
        (
            f"{name}=1"
            for name in (
                "lost_key",
                "every_tensor",
                *ASKS,
                "prefill_graph",
                "mixed_chunk",
                "small_graphs",
            )
        ),
        ("attn_tp=2,model=llama3", "attn_dp=2,model=qwen3", "disaggregated=1,model=llama3"),
        (f"topk>1,execution={execution}" for execution in ("eager", "graph")),
    )
    return list(map(Where.parse, cells))


def preferred(cell: Where) -> Where:
    """What a cell of the grid is drawn with, if the other conditions allow it."""
    if "lost_key" in cell.fields:
        return cell & Where.parse(_AS_SERVED)
    return cell & Where.parse("steps>1,batch_size>1" if "every_tensor" in cell.fields else "")


def draw_server(deployment: Case, mode: Mode, steer: Steering) -> Case:
    """A deployment brings only a user's own configs."""
    if not (pairs := _pairs(steer.where, bool(deployment.model_config))):
        raise DeadEnd("no family has such a target and draft")
    model, draft = steer.chooser.pick(pairs)
    target, drafting = TARGETS[model], DRAFTS[draft]
    steer = Steering(steer.chooser, alone_unless_asked(steer.where) & _served(model, draft))
    algorithm = ALGORITHMS[drafting.algorithm]
    topk = steer.pick("topk", (1, 1, *algorithm.topks))
    steps = steer.pick("steps", [n for n in algorithm.steps if n])
    most = algorithm.most_draft_tokens(topk, steps)
    sizes = [n for n in (steps + 1, topk + steps, 2 * steps + 2) if n <= most]
    server = Case(
        mode=mode,
        requests=(),
        model=model,
        draft=draft,
        model_option=_draw_option(steer, "model_option", target.options, deployment.model_config),
        draft_option=_draw_option(steer, "draft_option", drafting.options, deployment.draft_config),
        model_config=deployment.model_config,
        draft_config=deployment.draft_config,
        algorithm=algorithm.name,
        page_size=steer.pick(
            "page_size", target.page_sizes or PAGE_SIZES[: None if topk == 1 else 1]
        ),
        dtype=steer.pick(
            "dtype", ["bfloat16"] if steer.where.allows("dtype", "bfloat16") else ["float16"]
        ),
        topk=topk,
        steps=steps,
        draft_tokens=steer.pick("draft_tokens", sizes),
        execution=steer.pick("execution", ("eager", "graph", "graph")),
    )
    return steer.with_features(server, "history")


def _served(model: str, draft: str) -> Where:
    return Where.parse(f"{TARGETS[model].where},{DRAFTS[draft].where}")


@lru_cache(maxsize=256)
def _pairs(where: Where, own_config: bool) -> list[tuple[str, str]]:
    # A user's target may have any draft that is named; the records list those that they have.
    pairs = itertools.product(TARGETS, DRAFTS) if own_config and "draft" in where.fields else PAIRS
    return [
        (model, draft)
        for model, draft in pairs
        if where.allows("model", model) and where.allows("draft", draft)
        if own_config or model != UNRECORDED
        if draft in TARGETS[model].drafts or _fits_any_target(model, draft)
        if where.allows("algorithm", DRAFTS[draft].algorithm)
        if where.allows("needs_gpu", not (TARGETS[model].emulated and DRAFTS[draft].emulated))
        if where.among("model_option", (NO_OPTION, *TARGETS[model].options))
        if where.among("draft_option", (NO_OPTION, *DRAFTS[draft].options))
    ]


def _fits_any_target(model: str, draft: str) -> bool:
    """A draft in the target's checkpoint is its own family's."""
    return bool(DRAFTS[draft].config) or draft == "ngram" or model == UNRECORDED


def _draw_option(steer: Steering, field: str, options: Options, own: str) -> str:
    """A user's config is tested as it is."""
    drawn = steer.chooser.chance(WITH_OPTION)
    others = [] if own else steer.where.among(field, list(options))
    wanted = (drawn and others) or not steer.where.allows(field, NO_OPTION)
    return steer.pick(field, others if wanted else [NO_OPTION])


def draw_history(server: Case, steer: Steering) -> Case:
    """Draws the requests that toys with these layers would get, and may lengthen the prompts."""
    where = alone_unless_asked(steer.where) & _served(server.model, server.draft)
    steer = Steering(steer.chooser, where)
    toys = histories.draw_history(as_toys(server).replace(index_topk=0), steer)
    drawn = ("requests", "context_len", "pool", "max_running", "retractions", "seed", *LAYOUT)
    case = server.replace(**{name: getattr(toys, name) for name in drawn})
    case = case.replace(
        commands=operations.draw_commands(case, steer.chooser) if toys.commands else ()
    )
    target = TARGETS[case.model]
    lengths = [n for n in target.lengths if steer.where.allows("context_len", n + case.context_len)]
    if lengths and steer.chooser.chance(LONG):
        case = _lengthened(case, steer.chooser.pick(lengths) - case.requests[0].prefix - 2)
    return case.replace(pool=max(case.pool, target.least_pool))


def _lengthened(case: Case, more: int) -> Case:
    """The first request's steps then pass one of the family's lengths."""
    first = replace(case.requests[0], prefix=case.requests[0].prefix + max(more, 0))
    others = (replace(r, limit=r.limit or case.seq_len(r) - r.prefix) for r in case.requests[1:])
    pages = max(more, 0) // case.page_size + 1
    return case.replace(
        requests=(first, *(replace(r, limit=max(1, min(r.limit, 16))) for r in others)),
        context_len=case.context_len + max(more, 0),
        pool=case.pool + pages * case.page_size,
        prefill_chunk=case.prefill_chunk and max(case.prefill_chunk, pages // 3 * case.page_size),
    )


def settings_rules(case: Case) -> Rules:
    unused = fields_besides(case, _FIELDS)
    yield not unused, f"a real model has the layers of its config, and no {unused}"
    yield case.model in TARGETS, f"model must be one of {', '.join(TARGETS)}"
    yield case.draft in DRAFTS, f"draft must be one of {', '.join(DRAFTS)}"
    target, draft = TARGETS[case.model], DRAFTS[case.draft]
    yield case.algorithm == draft.algorithm, f"{case.draft} is a draft of {draft.algorithm}"
    yield case.model_config or case.draft in target.drafts, f"{case.model} has no {case.draft}"
    for name in ("model_config", "draft_config"):
        yield _is_config(getattr(case, name) or "{}"), f"{name} must be a JSON object, as text"
    own = not case.model_config or _is_tiny(json.loads(case.model_config))
    yield own, "model_config must be a config that specdiff has made tiny"
    for name, record, option in (
        (case.model, target, case.model_option),
        (case.draft, draft, case.draft_option),
    ):
        yield option in (NO_OPTION, *record.options), f"{name} has no option {option}"
        yield Where.parse(record.where).of_settings.matches(case), f"{name} needs {record.where}"
    sizes = target.page_sizes
    yield case.page_size in sizes or not sizes, f"{case.model} takes pages of {sizes}"
    yield case.steps, "a real draft has at least one step"


def _is_tiny(config: Config) -> bool:
    with suppress(TypeError, ValueError, AttributeError, ZeroDivisionError):
        text, small = text_of(config), text_of(tiny(config, 1))
        made = all(text.get(key) == small[key] for key in ("vocab_size", "tie_word_embeddings"))
        return made and bool(config.get("architectures")) and depth_of(config) > 0
    return False


def _is_config(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def request_rules(case: Case) -> Rules:
    yield case.context_len <= MAX_CONTEXT, f"a real model's context_len is at most {MAX_CONTEXT}"
    yield from histories.rules_of_requests(case)
    least, served = TARGETS[case.model].least_pool, _served(case.model, case.draft)
    yield case.pool >= least, f"{case.model} needs a pool of at least {least}"
    records = TARGETS[case.model], DRAFTS[case.draft]
    named = case.tp == 1 == (case.prefill_tp or 1) or all(
        r.tensors.names is not None for r in records
    )
    yield named, "only a pair whose checkpoints' names are recorded is divided among ranks"
    yield served.matches(case), f"{case.model} with {case.draft} needs {served}"


def smaller_histories(case: Case) -> Iterator[Case]:
    yield from (reset(case, option) for option in ("model_option", "draft_option"))
    yield from histories.smaller_histories(case)
