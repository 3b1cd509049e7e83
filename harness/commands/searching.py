"""The commands `run` and `replay`."""

from pathlib import Path

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.cases.files import convert, load_case
from specdiff.cases.server_args import read_deployment
from specdiff.harness.commands.exits import Exit, exit_after
from specdiff.harness.commands.options import CODE, WORKERS, CasePath, option, taking, worker_count
from specdiff.harness.commands.search_run import SearchRun, announce
from specdiff.harness.environment.sglang_source import (
    DEFAULT_RELEASE,
    locate_sglang,
    with_release_for,
)
from specdiff.harness.search.engine import Engine
from specdiff.harness.search.narrate import describe_result
from specdiff.reports.options import SEARCH_OPTIONS, Search, Target, split_names
from specdiff.reports.records import Run
from specdiff.reports.store import RunFolder, default_out
from specdiff.reports.tally import Tally


@taking(*SEARCH_OPTIONS, "out", *CODE, "base", "no_reuse", "timeout")
def run(
    target: Target,
    search: Search,
    out: Path | None,
    server_args: str | None = option("--server-args COMMAND", "A pasted launch_server command."),
    model: str | None = option("--model PRESET", "Such as llama3 or gpt-oss."),
    model_config: Path | None = option("--model-config FILE", "A model's config.json."),
    workers: int | None = WORKERS,
    resume: bool = option("--resume", "Finish the run in --out, with its own options."),
) -> Exit:
    """Search for cases on which a backend differs from the reference."""
    folder, sglang = RunFolder(out or default_out()), target.sglang
    if server_args is not None or model or model_config:
        search = search.around(read_deployment(server_args, model, model_config))
        print(f"searching {', '.join(search.modes) or 'all modes'} where {search.where}")
    if resume:
        if out is None:
            raise UsageError("--resume needs the folder of the run; add --out DIR")
        target, search = _stored_options(folder)
    else:
        folder.require_unused()
        target = with_release_for(target, search.modes)
    with Engine(target, search.backends, worker_count(workers)) as engine:
        if not resume and target.sglang != sglang:
            engine.notices.append(f"SGLang {DEFAULT_RELEASE} lacks one of the modes asked for")
        return SearchRun(engine, search, folder).run(resume=resume)


def _stored_options(folder: RunFolder) -> tuple[Target, Search]:
    stored = folder.run()
    target = convert(folder.path, stored.options.get("target"), Target)
    # A run stays on the lane that it began on.
    device = "cuda" if stored.kernels == "real" else "cpu"
    search = convert(folder.path, stored.options.get("search"), Search)
    return replace(target, device=device, sglang=_same_sglang(stored, target)), search


def _same_sglang(stored: Run, target: Target) -> str | None:
    """The --sglang value that resumes a run on the code that it began with."""
    if not (version := stored.versions.get("sglang")):
        return target.sglang
    found = locate_sglang(target.sglang)
    if target.sglang is None and found.version != version and not found.commit:
        return version  # The default has moved on.
    if stored.commit not in ("", found.commit):
        raise UsageError(
            f"this run tested {stored.commit}, and the checkout is now at {found.commit};"
            " go back to that commit, or start a new run"
        )
    return target.sglang


@taking(*CODE, "base", "sanitize", "timeout")
def replay(
    target: Target,
    case_file: CasePath,
    backend: list[str] | None = option("--backend A,B", "Default: the file's."),
) -> Exit:
    """Run one stored case, on the backend that its file names unless --backend is given."""
    stored = load_case(case_file)
    backends = split_names(backend) or split_names([stored.backend or ""])
    with Engine(with_release_for(target, [stored.case.mode]), backends) as engine:
        announce(engine)
        results = [engine.check(name, stored.case) for name in engine.backends]
    print(*map(describe_result, results), sep="\n")
    return exit_after(Tally(results), {})
