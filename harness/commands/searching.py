"""The commands `run` and `replay`."""

from collections.abc import Collection
from pathlib import Path

from specdiff.cases.errors import UsageError
from specdiff.cases.files import load_case
from specdiff.harness.commands.deployment import question_of, search_around
from specdiff.harness.commands.exits import Exit, exit_after
from specdiff.harness.commands.options import CODE, WORKERS, CasePath, option, taking, worker_count
from specdiff.harness.commands.resuming import resumed
from specdiff.harness.commands.search_run import SearchRun, announce
from specdiff.harness.environment.sglang_source import (
    DEFAULT_RELEASE,
    with_release_for,
)
from specdiff.harness.search.diagnosis import debug, diagnose
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_result
from specdiff.reports.options import SEARCH_OPTIONS, Search, Target, Topic, split_names
from specdiff.reports.store import RunFolder, default_out
from specdiff.reports.tally import Tally


@taking(*SEARCH_OPTIONS, "out", *CODE, "base", "no_reuse", "timeout")
def run(
    target: Target,
    search: Search,
    out: Path | None,
    server_args: str | None = option(
        "--server-args COMMAND", "A pasted launch_server command.", topic=Topic.DEPLOYMENT
    ),
    model: str | None = option(
        "--model PRESET", "Such as llama3 or gpt-oss.", topic=Topic.DEPLOYMENT
    ),
    model_config: Path | None = option(
        "--model-config FILE", "A model's config.json.", topic=Topic.DEPLOYMENT
    ),
    trusted: bool = option(
        "--trust-remote-code",
        "Let the model's repository run its own code.",
        topic=Topic.DEPLOYMENT,
    ),
    workers: int | None = WORKERS,
    resume: bool = option(
        "--resume", "Finish the run in --out, with its own options.", topic=Topic.OUTPUT
    ),
    verbose: bool = option(
        "-v/--verbose", "List each known issue and event in the summary.", topic=Topic.OUTPUT
    ),
    *,
    named: Collection[str],
) -> Exit:
    """Search for cases that SGLang gets wrong, and shrink them."""
    folder, sglang, question = RunFolder(out or default_out()), target.sglang, None
    if server_args is not None or model or model_config:
        question = question_of(server_args, model, model_config, trusted=trusted)
    if resume:
        if out is None:
            raise UsageError("--resume needs the folder of the run; add --out DIR")
        target, search = resumed(folder, target, search, question, named)
    else:
        folder.require_unused()
        target = with_release_for(target, search.modes)
        lacks_a_mode = target.sglang != sglang
        if question:
            search = search_around(question, search, target)
    with Engine(target, search.backends, worker_count(workers)) as engine:
        if not resume and lacks_a_mode:
            engine.notices.append(f"SGLang {DEFAULT_RELEASE} lacks one of the modes asked for")
        return SearchRun(engine, search, folder, verbose=verbose).run(resume=resume)


@taking(*CODE, "base", "sanitize", "timeout")
def replay(
    target: Target,
    case_file: CasePath,
    backend: list[str] | None = option("--backend A,B", "Default: the file's."),
    shown: bool = option("-s", "Show the worker's output, and stop at breakpoint()."),
    pdb: bool = option("--pdb", "Open a debugger where the fault happens."),
) -> Exit:
    """Run one stored case, on the backend that its file names unless --backend is given."""
    stored = load_case(case_file)
    backends = split_names(backend) or split_names([stored.backend or ""])
    with Engine(with_release_for(target, [stored.case.mode]), backends) as engine:
        announce(engine)
        engine.on_console, results = shown, []
        for name in engine.backends:
            results.append(result := engine.check(name, stored.case))
            if stops := result.failed or (pdb and result.verdict == "known"):
                result = diagnose(engine, result).result
            print(describe_result(result), flush=True)
            if pdb and stops:
                debug(engine, result)
    return exit_after(Tally(results), {})
