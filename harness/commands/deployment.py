"""Turns `--server-args`, `--model` and `--model-config` into a search, and says what they are."""

from pathlib import Path

from specdiff.cases.errors import UsageError
from specdiff.cases.serving import configs, limits
from specdiff.cases.serving.describing import describe_model, describe_served
from specdiff.cases.serving.parts import model_parts, parts_of
from specdiff.cases.serving.records import Launch, Question, Rejected
from specdiff.harness.environment.machine import choose_lane
from specdiff.harness.search.resolving import resolve_all
from specdiff.reports.options import Search, Target


def question_of(
    pasted: str | None, preset: str | None, config: Path | None, *, trusted: bool
) -> Question:
    """Refuses what can be refused before SGLang is loaded."""
    from specdiff.cases.serving.pasted import find_launch  # Only this needs a shell's grammar.

    if preset and config:
        raise UsageError("--model and --model-config both describe the model; give one")
    if preset:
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
    architecture = choose_lane(target.device, target.gpu_class)[0].architecture
    (served,) = resolve_all([question], target, architecture)
    if isinstance(served, Rejected):
        raise UsageError(served.reason)
    if question.launch.arguments:
        lines = list(describe_served(served))
        around = search.around(parts_of(served), limits.unmodelled(served, question.launch))
    else:
        lines = list(describe_model("model", served.target))
        untested = list(limits.of_model(served.target, "the model"))
        around = search.around(model_parts(served.target), untested)
    own = {"--backend": search.backends, "--mode": search.modes, "--where": search.where}
    if overriding := [flag for flag, given in own.items() if given]:
        lines.append(f"note: your {' and '.join(overriding)} override this")
    lines += [f"note: {note}" for note in served.notes]
    print(f"as SGLang resolves it for {architecture}:")
    print(*(f"  {line}" for line in lines), sep="\n", flush=True)
    return around
