"""`specdiff doctor`: what is installed, what can run here, and why the rest cannot."""

from specdiff.cases.where import Where
from specdiff.harness.backends.fitting import fitted
from specdiff.harness.backends.registry import all_backends
from specdiff.harness.commands.exits import Exit
from specdiff.harness.commands.options import LANE, taking
from specdiff.harness.environment import machine
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.mismatches import mismatches, substitutes
from specdiff.harness.environment.releases import is_older, release_of
from specdiff.harness.environment.sglang_source import locate_sglang
from specdiff.harness.search.asking import survey_of
from specdiff.harness.search.plan import Plan
from specdiff.reference.modes import Mode
from specdiff.reports.options import Target


@taking(*LANE)
def doctor(target: Target) -> Exit:
    """Show what is installed, what can run here, and why the rest cannot."""
    verdict, missing = _check_names(target)
    print(verdict, *missing, "", *diagnose(target), sep="\n")
    return Exit.USAGE if missing else Exit.CLEAN


def _check_names(target: Target) -> tuple[str, list[str]]:
    """The verdict, and a line for each name that is missing."""
    if not (root := locate_sglang(target.sglang).root).exists():
        return "SGLang's names: not checked until it is fetched", []
    file, survey = load_adapter_file(target.adapter, root), survey_of(root, target)
    expected, missing = len(survey.used), survey.misfits
    state = f"{len(missing)} of the {expected}" if missing else f"all {expected}"
    verdict = (
        f"SGLang's names: {state} that specdiff needs are {'missing' if missing else 'present'}"
    )
    if is_older(root) and not missing:
        verdict = f"SGLang's names: the hooks fit this release, {release_of(root).version} or older"
    return verdict + (f", using the adapter file {file.path}" if file else ""), missing


def diagnose(target: Target) -> list[str]:
    lane, _ = machine.choose_lane(target.device, target.gpu_class)
    versions, real = machine.package_versions(), machine.real_lane()
    sglang = locate_sglang(target.sglang)
    place = f"in {sglang.root}" if sglang.root.exists() else "will be fetched by the first run"
    lines = [
        "installed",
        *(f"  {n:20}{versions.get(n, 'not installed')}" for n in ("python", *machine.PACKAGES)),
        f"  {'sglang':20}{sglang.version} {place}",
        *(f"mismatch: {mismatch}" for mismatch in mismatches(sglang.root)),
        *substitutes(sglang.root),
        f"GPU: {f'cannot be used, because {real}' if isinstance(real, str) else real.device_name}",
        f"a run uses {lane}",
    ]
    for name, record in all_backends().items():
        backend = fitted(record, sglang if sglang.root.exists() else None)
        missing = ", ".join(machine.missing_modules(backend.needs))
        if missing:
            kernels = f"real kernels need {missing}"
        else:
            kernels = "real kernels need a GPU" if isinstance(real, str) else "real kernels run"
        plan = Plan(backend, lane.architecture, list(Mode), Where(), seed=0)
        lines += ["", f"{name}: {kernels}", f"  modes: {', '.join(plan.modes) or 'none'}"]
        reasons = (r.reason for r in backend.refusals if r.holds_on(lane.architecture))
        lines += [f"  unsupported: {reason}" for reason in dict.fromkeys(reasons)]
    return lines
