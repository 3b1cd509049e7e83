"""Picks the patches that undo a fix in the SGLang under test."""

from collections.abc import Mapping

import msgspec
import yaml

from specdiff.cases.errors import UsageError, unknown
from specdiff.cases.patches import Patch, PatchFile, load_revert, revert_names
from specdiff.harness.environment.patching.sources import NoVariantApplies, first_that_applies
from specdiff.harness.environment.sglang_source import SGLangSource


def revert_patches(
    name: str,
    sglang: SGLangSource | None,
    keep_guards: bool,
    renamed: Mapping[str, str | None] = {},
) -> tuple[str, list[Patch]]:
    """A revert's bug and its patches: from the catalogue, else from SGLang's own toggle."""
    if sglang is None:
        raise UsageError(f"there is no SGLang in which to revert {name}; use one of its backends")
    if name not in revert_names():
        toggles = sglang.toggles()
        if name not in toggles:
            raise unknown("revert", name, dict.fromkeys([*revert_names(), *toggles]))
        toggle = msgspec.convert(yaml.safe_load(toggles[name]), PatchFile)
        return f"whatever SGLang's own toggle for {name} undoes", list(toggle.patches)
    revert = load_revert(name)
    variants = ([*v.patches, *(() if keep_guards else v.guards)] for v in revert.variants)
    try:
        return revert.bug, list(first_that_applies(variants, sglang.root, {}, renamed)[0])
    except NoVariantApplies as error:
        # A near miss says more than a function that has gone.
        nearest = max(error.args, key=lambda text: "nearest is" in text)
        raise UsageError(f"cannot revert {name} in SGLang {sglang.version}: {nearest}") from None
