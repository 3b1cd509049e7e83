"""Which real classes a history runs, and the checks that only some such histories make."""

from specdiff.cases.case import Case
from specdiff.cases.features.record import Field, switch
from specdiff.cases.models.records import DRAFTS, NO_OPTION, TARGETS, TOY, Options


def _names(*options: Options) -> tuple[str, ...]:
    return (NO_OPTION, *sorted({name for own in options for name in own}))


def needs_gpu(case: Case) -> bool:
    """Whether its real classes call a kernel that has no stand-in."""
    records = TARGETS.get(case.model), DRAFTS.get(case.draft)
    return any(record and not record.emulated for record in records)


SETTINGS = (
    Field("model", "In `model` mode: the target's family", words=(TOY, *TARGETS)),
    Field("draft", "In `model` mode: the kind of draft", words=(TOY, *DRAFTS)),
    Field(
        "model_option",
        "A change of the target's config that selects other code",
        words=_names(*(target.options for target in TARGETS.values())),
    ),
    Field(
        "draft_option",
        "A change of the draft's config that selects other code",
        words=_names(*(draft.options for draft in DRAFTS.values())),
    ),
    Field("own_config", "The target has a config of yours", lambda case: bool(case.model_config)),
    Field("needs_gpu", "The real classes call a kernel that has no stand-in", needs_gpu),
)

FEATURES = tuple(
    switch(
        name,
        help,
        "`model` mode",
        lambda case: case.has_real_models,
        in_models=True,
        percent=3,
        evidence="oracles",
    )
    for name, help in {
        "lost_key": "a key is lost on purpose in the target and in the draft, and must be seen",
        "every_tensor": "each tensor and each option must change the output",
    }.items()
)
MODEL_SWITCHES = {feature.name for feature in FEATURES}
