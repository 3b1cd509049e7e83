"""The part of a search that plays a model's, or a deployment's, own classes."""

import json
from collections.abc import Iterator

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.features import FEATURES
from specdiff.cases.features.models import MODEL_SWITCHES
from specdiff.cases.features.ranks import OF_PEERS
from specdiff.cases.models.configs import full_config, made_tiny
from specdiff.cases.models.records import DEFAULT, DRAFTS, TARGETS, UNRECORDED, Config, module_of
from specdiff.cases.models.tiny import merged, tiny
from specdiff.cases.serving.configs import preset_config, presets
from specdiff.cases.serving.parts import Part, algorithm_of, histories_of
from specdiff.cases.serving.records import Served
from specdiff.cases.where import Where
from specdiff.reference.modes import Mode

NAME = "its own classes"
# What a deployment says of these does not hold for its real classes.
_OF_TOYS = {feature.name for feature in FEATURES if not feature.in_models} | MODEL_SWITCHES


def record_for(config: Config) -> str:
    """The target's record, which goes by its class."""
    named = (name for name in TARGETS if name != UNRECORDED)
    own = (
        name for name in named if full_config(name)["architectures"] == config.get("architectures")
    )
    return next(own, UNRECORDED)


def _tiny_target(config: Config) -> tuple[str, str]:
    """Its record's name, and its tiny config as JSON. The record completes a preset."""
    model = record_for(config)
    if any(config == preset_config(name) for name in presets()):
        config = merged(TARGETS[model].config, config)
    try:
        return model, json.dumps(made_tiny(config, model), sort_keys=True)
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise UsageError(
            f"the model's config has a value that is no size ({error}); mend it"
        ) from error


def of_config(config: Config) -> Part:
    """The model with each draft that its family has."""
    if not config.get("architectures"):
        raise UsageError("the model's config names no `architectures`; add them")
    model, own = _tiny_target(config)
    return Part(NAME, f"model={model}", DEFAULT, (Mode.MODEL,), model_config=own)


def of_preset(name: str) -> Part:
    if name in TARGETS and name != UNRECORDED:
        return Part(NAME, f"model={name}", DEFAULT, (Mode.MODEL,))
    if name not in presets():
        raise unknown("model preset", name, sorted({*presets(), *TARGETS} - {UNRECORDED}))
    return of_config(preset_config(name))


def of_deployment(served: Served) -> Iterator[Part | str]:
    """The part, or why there is none. Without speculation, there is neither."""
    if not (algorithm := algorithm_of(served)):
        return
    if not served.target.config:
        yield f"{NAME}, whose config needs its repository's own code"
        return
    if not (draft := _draft_record(served, algorithm.name)):
        name = served.draft.name if served.draft else algorithm.name
        yield f"{NAME}: specdiff has no record of the draft {name}"
        return
    model, config = _tiny_target(served.target.config)
    has_dp = Where.parse(TARGETS[model].where).allows("dp_attention", 1)
    if served.flags["attn_dp_size"] > 1 and not has_dp:
        yield f"DP attention, which SGLang's class for {model} does not have"
    toys = histories_of(served, algorithm)
    where = Where.parse(toys.where).without({*_OF_TOYS, *OF_PEERS}) & Where.parse(
        f"model={model},draft={draft}"
    )
    own = served.draft.config if served.draft and DRAFTS[draft].config else {}
    yield Part(
        NAME,
        str(where),
        toys.backend
        if any(flag.endswith("attention_backend") for flag in served.given)
        else DEFAULT,
        (Mode.MODEL,),
        model_config=config,
        draft_config=json.dumps(tiny(own, 1), sort_keys=True) if own else "",
    )


def _draft_record(served: Served, algorithm: str) -> str | None:
    """Of the records of its module, the one with its class comes first."""
    module = served.draft.module if served.draft else ""
    alike = [name for name, own in DRAFTS.items() if own.algorithm == algorithm]
    alike = [name for name in alike if module_of(name) == module or name == "standalone"]
    named = served.draft and [served.draft.name]
    listed = TARGETS[record_for(served.target.config)].drafts
    return min(
        alike,
        key=lambda name: (DRAFTS[name].config.get("architectures") != named, name not in listed),
        default=None,
    )
