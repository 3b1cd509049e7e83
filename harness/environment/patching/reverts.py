"""Picks the patches that undo a fix in the SGLang under test."""

import msgspec
import yaml

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.patches import Patch, PatchFile, load_revert, revert_names
from specdiff.harness.environment.patching.sources import patched_sources
from specdiff.harness.environment.sglang_source import SGLangSource


def revert_patches(
    name: str, sglang: SGLangSource | None, keep_guards: bool
) -> tuple[str, list[Patch]]:
    """What comes back, and the patches: from the catalogue, else from SGLang's own toggle."""
    if sglang is None:
        raise UsageError(
            f"there is no SGLang in which to revert {name}; choose one of its backends"
        )
    if name not in revert_names():
        toggles = sglang.toggles()
        if name not in toggles:
            raise unknown("revert", name, dict.fromkeys([*revert_names(), *toggles]))
        toggle = msgspec.convert(yaml.safe_load(toggles[name]), PatchFile)
        return f"whatever SGLang's own toggle for {name} undoes", list(toggle.patches)
    revert, mismatches = load_revert(name), []
    for variant in revert.variants:
        patches = [*variant.patches, *(() if keep_guards else variant.guards)]
        try:
            patched_sources(patches, sglang.root)
        except UsageError as error:
            mismatches.append(str(error))
        else:
            return revert.bug, patches
    # A near miss says more than a function that has gone.
    nearest = max(mismatches, key=lambda text: "nearest is" in text)
    raise UsageError(f"cannot revert {name} in SGLang {sglang.version}: {nearest}")
