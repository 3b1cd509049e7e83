"""The features, and the flat view of a case that `--where`, known issues and reports work on."""

from collections.abc import Iterable, Mapping

from specdiff.cases.case import Case
from specdiff.cases.features import (
    asks,
    blocks,
    disaggregation,
    eagle,
    graphs,
    hicache,
    layers,
    models,
    ngram,
    operations,
    passes,
    ranks,
    runtime,
    scheduling,
    sparse,
    states,
)
from specdiff.cases.features.record import Feature, Field, Value
from specdiff.cases.features.settings import SETTINGS

Features = dict[str, Value]

# They are drawn in this order, so a feature's rules may speak of those before it.
FEATURES: tuple[Feature, ...] = (
    *(*layers.FEATURES, *passes.FEATURES, *scheduling.FEATURES, *runtime.FEATURES),
    *(*eagle.FEATURES, *blocks.FEATURES, *ngram.FEATURES, *graphs.FEATURES, *ranks.FEATURES),
    *disaggregation.FEATURES,
    *(*states.FEATURES, *sparse.FEATURES, *asks.FEATURES, *models.FEATURES),
    *(*hicache.FEATURES, *operations.FEATURES),
)
STORED_FEATURES = tuple(one for one in FEATURES if one.name in Case.__struct_fields__)
SWITCHES = {one.name: one for one in FEATURES if one.is_switch}
FIELDS = {field.name: field for field in (*SETTINGS, *models.SETTINGS, *ranks.SETTINGS, *FEATURES)}
BY_TOPIC: dict[str, tuple[Field, ...]] = {
    "Shapes and sizes": SETTINGS,
    "Attention layers": layers.FEATURES,
    "Recurrent layers": states.FEATURES,
    "Sparse attention": sparse.FEATURES,
    "Single passes": passes.FEATURES,
    "Drafts": (*eagle.FEATURES, *blocks.FEATURES, *ngram.FEATURES),
    "What requests ask for": asks.FEATURES,
    "Scheduling and the runtime": (*scheduling.FEATURES, *runtime.FEATURES),
    "CUDA graphs": graphs.FEATURES,
    "Real models": (*models.SETTINGS, *models.FEATURES),
    "Ranks": (*ranks.SETTINGS, *ranks.FEATURES),
    "Prefill and decode servers": disaggregation.FEATURES,
    "The hierarchical cache and operations": (*hicache.FEATURES, *operations.FEATURES),
}
WORDS = {name: field.words for name, field in FIELDS.items() if field.words}
BATCH_FIELDS = tuple(name for name, field in FIELDS.items() if field.of_batches)


def feature(case: Case, name: str) -> Value:
    return FIELDS[name].value_in(case)


def features(case: Case) -> Features:
    return {name: field.value_in(case) for name, field in FIELDS.items()}


def features_on(case: Case) -> list[Feature]:
    return [one for one in FEATURES if one.value_in(case) != one.off]


def flags_of(case: Case) -> dict[str, object]:
    return _merged((one.flags for one in features_on(case)), case)


def variables_of(case: Case) -> dict[str, object]:
    return _merged((one.variables for one in features_on(case)), case)


def _merged(settings: Iterable[Mapping[str, object]], case: Case) -> dict[str, object]:
    return {k: v(case) if callable(v) else v for own in settings for k, v in own.items()}
