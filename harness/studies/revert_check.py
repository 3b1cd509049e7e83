"""`specdiff reverts --check`: checks that each revert still applies and is still caught."""

import math
from bisect import insort
from collections.abc import Iterator

from msgspec.structs import replace

from specdiff.cases.errors import UsageError
from specdiff.cases.patches import Revert
from specdiff.harness.environment.machine import choose_lane
from specdiff.harness.search.campaign import Campaign
from specdiff.harness.search.engine import Engine
from specdiff.reports.options import Search, Target
from specdiff.reports.records import Result, RevertCheck

SEARCH_SECONDS = 60.0


def check_reverts(
    reverts: dict[str, Revert], target: Target, workers: int, blind: Search | None, seeds: int
) -> Iterator[RevertCheck]:
    real = choose_lane(target.device, None)[0].real
    # A CPU takes the code paths that each entry needs. A GPU is the class that it is.
    classes = {name: None if real else revert.gpu_class for name, revert in reverts.items()}
    for gpu_class in dict.fromkeys(classes.values()):
        group = {name: reverts[name] for name in reverts if classes[name] == gpu_class}
        unreverted = replace(target, gpu_class=gpu_class, revert_pr="0")
        backends = dict.fromkeys(revert.backend for revert in group.values())
        with Engine(unreverted, backends, workers if blind else 1) as engine:
            # All at once: on a GPU, each change of patches costs an import of SGLang.
            without = [engine.check(revert.backend, revert.case) for revert in group.values()]
            for (name, revert), result in zip(group.items(), without, strict=True):
                check = check_revert(engine, name, revert, result)
                if blind and check.verdict == "pass":
                    check = _with_search(engine, check, revert, blind, seeds)
                yield check


def check_revert(engine: Engine, name: str, revert: Revert, without: Result) -> RevertCheck:
    """Checks one revert. `without` is the result of its case with nothing reverted."""
    verdict, message = _three_ways(engine, name, revert, without)
    return RevertCheck(
        name=name,
        bug=revert.bug,
        backend=revert.backend,
        mode=revert.case.mode.value,
        kernels=engine.lane.kernels,
        verdict=verdict,  # type: ignore[arg-type]
        message=message,
    )


def _three_ways(engine: Engine, name: str, revert: Revert, without: Result) -> tuple[str, str]:
    if without.verdict in ("unsupported", "inherited"):
        return "unsupported", without.message
    if revert.oracle == "race" and engine.lane.real:
        return "unsupported", "only emulated histories are checked for races"
    if (sglang := engine.sglang) and not (sglang.commit or revert.is_fixed_in(sglang.version)):
        return "unsupported", f"SGLang {sglang.version} is older than the fix"
    try:
        reverted = engine.variant(revert_pr=name, keep_guards=False)
    except UsageError as error:
        return "fail", str(error)
    if without.verdict != "pass":
        return "fail", f"its case does not pass without the revert: {without.message}"
    result = reverted.check(revert.backend, revert.case)
    if not result.failed:
        verdict = f"a {result.verdict}, not a failure"
        return "fail", f"with the revert its case is {verdict}. {result.message}"
    # On a GPU, a device assert may come first.
    if result.oracle != revert.oracle and not (engine.lane.real and result.verdict == "crash"):
        return "fail", f"{result.oracle} saw it, not {revert.oracle}: {result.message}"
    return "pass", f"{result.oracle}: {result.message}"


def _with_search(
    engine: Engine, check: RevertCheck, revert: Revert, blind: Search, seeds: int
) -> RevertCheck:
    engine = engine.variant(revert_pr=check.name)
    search = replace(blind, backends=(revert.backend,), modes=(revert.case.mode,))
    tries, middle = list[tuple[float, int]](), seeds // 2
    for seed in range(seeds):
        # A search that outlasts the median so far cannot lower it.
        bound = tries[middle][0] if len(tries) > middle else math.inf
        if sum(seconds == math.inf for seconds, _ in tries) < seeds - middle:
            limit = min(bound, blind.seconds or math.inf)
            insort(tries, first_failure(engine, replace(search, seed=seed, seconds=limit)))
    seconds, cases = tries[min(middle, len(tries) - 1)]
    if seconds > (blind.seconds or math.inf):
        return replace(check, searched=True)
    return replace(check, searched=True, cases=cases, seconds=seconds)


def first_failure(engine: Engine, search: Search) -> tuple[float, int]:
    """The seconds and cases until a search first fails; infinite seconds if it never does."""
    count = 0
    for count, result in enumerate(Campaign(engine, search).results(), 1):
        if result.failed:
            return result.at, count
    return math.inf, count
