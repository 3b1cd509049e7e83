"""Turns `--server-args`, `--model` and `--model-config` into a search, and says what they are."""

from pathlib import Path

from specdiff.cases.errors import UsageError
from specdiff.cases.families import default_modes
from specdiff.cases.models.records import TARGETS, TOY, UNRECORDED
from specdiff.cases.serving import configs, limits, own_classes
from specdiff.cases.serving.describing import describe_model, describe_served
from specdiff.cases.serving.parts import Part, model_parts, parts_of
from specdiff.cases.serving.records import Launch, Question, Rejected
from specdiff.cases.where import Where
from specdiff.harness.environment.machine import choose_lane
from specdiff.harness.environment.releases import is_older
from specdiff.harness.environment.sglang_source import find_sglang
from specdiff.harness.search.resolving import resolve_all
from specdiff.reference.modes import Mode
from specdiff.reports.options import Search, Target

NO_RECORD = "the drafts and `load_weights` of a class that specdiff has no record of"


def question_of(
    pasted: str | None, preset: str | None, config: Path | None, *, trusted: bool
) -> Question:
    """Refuses what can be refused before SGLang is loaded."""
    from specdiff.cases.serving.pasted import find_launch  # Only this needs a shell's grammar.

    if preset and config:
        raise UsageError("--model and --model-config both describe the model; give one")
    if preset and (pasted or preset not in TARGETS):
        configs.preset_config(preset)
    if config:
        configs.read_config(config)
    return Question(
        launch=Launch() if pasted is None else find_launch(pasted),
        preset=preset or "",
        model_config=str(config or ""),
        trust_remote_code=trusted,
    )


def search_around(question: Question, search: Search, target: Target) -> Search:
    where = Where.parse(search.where)
    if not where.allows("model", TOY) and where.fields & {"model"}:
        raise UsageError("the model is named twice; drop `model` from --where")
    no_preset = question.preset in TARGETS and question.preset not in configs.presets()
    modes = search.modes or ((Mode.MODEL,) if no_preset else default_modes(where))
    alone = [] if question.launch.arguments or Mode.MODEL not in modes else [_own_classes(question)]
    if alone and modes == (Mode.MODEL,):
        unknown = Where.parse(alone[0].where).allows("model", UNRECORDED)
        return search.around(alone, [NO_RECORD] if unknown else [])
    if no_preset:
        raise UsageError(f"--model {question.preset} has only real classes; give --mode model")
    architecture = choose_lane(target.device, target.gpu_class)[0].architecture
    (served,) = resolve_all([question], target, architecture)
    if isinstance(served, Rejected):
        raise UsageError(served.reason)
    if question.launch.arguments:
        lines = list(describe_served(served))
        playable = not is_older(find_sglang(target.sglang).root)
        wanted = playable and Mode.MODEL in (search.modes or Mode)
        own = list(own_classes.of_deployment(served)) if wanted else []
        parts = [*parts_of(served), *(one for one in own if isinstance(one, Part))]
        untested = limits.unmodelled(served, question.launch)
        around = search.around(parts, untested + [one for one in own if isinstance(one, str)])
    else:
        lines = list(describe_model("model", served.target))
        untested = list(limits.of_model(served.target, "the model"))
        around = search.around([*model_parts(served.target), *alone], untested)
    given = {"--backend": search.named_backends, "--mode": search.modes, "--where": search.where}
    if overriding := [flag for flag, value in given.items() if value]:
        lines.append(f"note: your {' and '.join(overriding)} override this")
    lines += [f"note: {note}" for note in served.notes]
    print(f"as SGLang resolves it for {architecture}:")
    print(*(f"  {line}" for line in lines), sep="\n", flush=True)
    return around


def _own_classes(question: Question) -> Part:
    if question.preset:
        return own_classes.of_preset(question.preset)
    return own_classes.of_config(configs.read_config(Path(question.model_config)))
