"""The command `compile`, which fills the cache of kernels."""

from specdiff.cases.errors import UsageError
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.options import LANE, WORKERS, option, taking, worker_count
from specdiff.harness.commands.progress import SearchProgress
from specdiff.harness.commands.search_run import announce
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Search, Target
from specdiff.reports.tally import Tally


@taking("backends", "modes", "where", "seed", "cases", "share", "plan", *LANE)
def compile(
    target: Target,
    search: Search,
    locate: bool = option("--locate", "Only print the cache's key and path."),
    workers: int | None = WORKERS,
) -> Exit:
    """Compile every kernel that `run` needs with these options into the cache."""
    with Engine(target, search.backends, worker_count(workers)) as engine:
        if not (cache := engine.cache):
            raise UsageError("only real kernels are compiled; run this on a GPU that has them")
        if not locate:
            announce(engine)
            # Running the cases also compiles what cannot be forecast: Triton's many small kernels.
            engine.start_proving()
            campaign, tally = Campaign(engine, search), Tally()
            progress = SearchProgress(lambda: campaign.step or "running the cases")
            with progress.shown():
                for result in campaign.results():
                    tally.add(result)
                    progress.done, progress.tally = progress.done + 1, str(tally)
            print(f"{tally}; `specdiff run` judges them")
    print(f"key={cache.folder.name}\npath={cache.folder}")
    return Exit.CLEAN
