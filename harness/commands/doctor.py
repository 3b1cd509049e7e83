"""`specdiff doctor`: what is installed, what can run here, and why the rest cannot."""

from specdiff.cases.where import Where
from specdiff.harness.backends.fitting import fitted
from specdiff.harness.backends.registry import all_backends
from specdiff.harness.environment.adapter_file import load_adapter_file
from specdiff.harness.environment.machine import (
    PACKAGES,
    choose_lane,
    missing_modules,
    package_versions,
    real_lane,
)
from specdiff.harness.environment.mismatches import mismatches
from specdiff.harness.environment.sglang_names import Inventory
from specdiff.harness.environment.sglang_source import locate_sglang
from specdiff.harness.search.plan import Plan
from specdiff.reference.modes import Mode
from specdiff.reports.options import Target


def check_names(target: Target) -> tuple[list[str], bool]:
    """Lines on the names that the adapter needs of SGLang, and whether all are present."""
    root = locate_sglang(target.sglang).root
    if not root.exists():
        return ["SGLang's names: not checked until it is fetched"], True
    file = load_adapter_file(target.adapter, root)
    lines = [f"using the adapter file {file.path}"] if file else []
    inventory = Inventory(root, renamed=file.renamed if file else {})
    missing = inventory.missing()
    present = f"SGLang's names: all {len(inventory.expected())} that specdiff needs are present"
    return lines + (missing or [present]), not missing


def diagnose(target: Target) -> list[str]:
    lane, _ = choose_lane(target.device, target.gpu_class)
    versions, real = package_versions(), real_lane()
    sglang = locate_sglang(target.sglang)
    place = f"in {sglang.root}" if sglang.root.exists() else "will be fetched by the first run"
    lines = [
        "installed",
        *(f"  {name:20}{versions.get(name, 'not installed')}" for name in ("python", *PACKAGES)),
        f"  {'sglang':20}{sglang.version} {place}",
        *(f"mismatch: {mismatch}" for mismatch in mismatches(sglang.root)),
        f"GPU: {f'cannot be used, because {real}' if isinstance(real, str) else real.device_name}",
        f"a run uses {lane}",
    ]
    for name, record in all_backends().items():
        backend = fitted(record, sglang if sglang.root.exists() else None)
        missing = ", ".join(missing_modules(backend.needs))
        if missing:
            kernels = f"real kernels need {missing}"
        else:
            kernels = "real kernels need a GPU" if isinstance(real, str) else "real kernels run"
        plan = Plan(backend, lane.architecture, list(Mode), Where(), seed=0)
        lines += ["", f"{name}: {kernels}", f"  modes: {', '.join(plan.modes) or 'none'}"]
        reasons = (r.reason for r in backend.refusals if r.holds_on(lane.architecture))
        lines += [f"  unsupported: {reason}" for reason in dict.fromkeys(reasons)]
    return lines
