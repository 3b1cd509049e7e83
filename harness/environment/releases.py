"""The releases of SGLang. A tree is the newest, unless it has code that only an older one has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from specdiff.cases.features import SWITCHES
from specdiff.cases.features.asks import ASKS
from specdiff.reference.modes import Mode


@dataclass(frozen=True)
class Release:
    """The trees that are no newer than `version`, and newer than the next record's."""

    version: str
    # By file under `sglang/srt`: text that no later release has. A tree must have two of them.
    old_code: Mapping[str, str] = field(default_factory=dict)
    # Conditions of the histories, and of the cases of any mode, that specdiff cannot test on it.
    untested_histories: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()

    @property
    def limits(self) -> str:
        histories, cases = " or ".join(self.untested_histories), " or ".join(self.untested)
        on = f"on SGLang {self.version} or older"
        return f"{on}, specdiff tests no history with {histories}, and no case with {cases}"


NEWEST = Release("1.0.1")
# For each mode that the newest release lacks, the last that has it.
LAST_RELEASE_WITH = {Mode.SPLIT_PREFILL: "0.5.23", Mode.DRAFT_EXTEND: "0.5.13.post1"}
_OPTIONS = (
    *(*ASKS, *SWITCHES, "adaptive", "token_map", "prefill_graph", "dp_attention"),
    *("hicache", "operations", "disaggregated"),
)
_BEFORE_1_0 = Release(
    "0.5.23",
    {
        "managers/schedule_policy.py": "class PrefillAdder",
        "model_executor/forward_batch_info.py": "SPLIT_PREFILL = ",
        "sampling/penaltylib/orchestrator.py": "class BatchedPenalizerOrchestrator",
    },
    untested_histories=("algorithm=dflash,ragged=1", "tp>1", "pp>1"),
    untested=tuple(f"{name}=1" for name in (*_OPTIONS, "mixed_chunk", "own_chain")),
)
_LAYERS = ("local=1", "mla=1", "sinks=1", "softcap>0", "kv_dtype!=auto")
_BEFORE_0_5_23 = Release(
    "0.5.22",
    {
        "managers/schedule_batch.py": "class Modality",
        "speculative/eagle_utils.py": "class TreeMaskMode",
    },
    untested_histories=("algorithm!=eagle", "rejection=1", "tp>1", "pp>1", *_LAYERS),
    untested=(*_BEFORE_1_0.untested, "state!=none", "sparse=1"),
)

_KERNELS, _JIT = "sglang.kernels.ops", "sglang.jit_kernel"
_SPECULATIVE, _MEMORY = "sglang.srt.speculative", "sglang.srt.mem_cache"
_MIXIN = f"{_SPECULATIVE}.eagle_info_v2:Eagle"
# Where older releases have a module or a name, the latest first.
OLDER_PLACES: dict[str, tuple[str, ...]] = {
    "sglang.kernels.jit.utils": (f"{_JIT}.utils",),
    **{
        f"{_KERNELS}.attention.{name}": (f"{_JIT}.{name}",)
        for name in ("flash_attention_v3", "flash_attention_v4", "fixup_zero_kv", "clamp_position")
    },
    f"{_KERNELS}.attention.utils": ("sglang.srt.layers.attention.utils",),
    f"{_KERNELS}.speculative.spec_tree": (f"{_SPECULATIVE}.eagle_utils",),
    f"{_KERNELS}.speculative.tree": ("sgl_kernel",),
    "sglang.srt.utils.device": ("sglang.srt.utils.common",),
    f"{_MEMORY}.allocation_sizing": (f"{_MEMORY}.common",),
    f"{_MEMORY}.kv.alloc.runner_ids:RunnerIds": (
        f"{_MEMORY}.kv_index_translator:KVIndexTranslator",
    ),
    "sglang.srt.model_executor.runner.decode_cuda_graph_runner:build_replay_fb_view": (
        "sglang.srt.model_executor.cuda_graph_runner:build_replay_fb_view",
    ),
    f"{_SPECULATIVE}.eagle_worker_common:prepare_for_draft": (
        f"{_SPECULATIVE}.base_spec_worker:EagleDraftWorkerBase.prepare_for_draft",
        f"{_MIXIN}DraftInputV2Mixin.prepare_for_v2_draft",
    ),
    f"{_SPECULATIVE}.eagle_worker_common:prepare_for_draft_extend": (
        f"{_SPECULATIVE}.base_spec_worker:EagleDraftWorkerBase.prepare_for_draft_extend",
        f"{_MIXIN}DraftInputV2Mixin.prepare_for_extend_to_fill_draft_kvcache",
        f"{_MIXIN}DraftExtendInputV2Mixin.prepare_for_extend_to_fill_draft_kvcache",
    ),
    f"{_SPECULATIVE}.eagle_utils:eagle_prepare_for_verify": (
        f"{_MIXIN}VerifyInputV2Mixin.prepare_for_v2_verify",
    ),
    f"{_SPECULATIVE}.draft_worker_common:resolve_draft_worker_attention_backend": (
        f"{_SPECULATIVE}.draft_worker_common:_resolve_draft_attention_backend_fallback",
    ),
}


def has_text(root: Path, path: str, text: str) -> bool:
    """Whether this file of the `sglang` package in the folder `root` has the text."""
    file = root / "sglang" / path
    return file.exists() and text in file.read_text(encoding="utf-8")


@cache
def release_of(root: Path) -> Release:
    """Goes by the code, since a checkout's stated version may be stale, or absent."""
    found = NEWEST
    for older in (_BEFORE_1_0, _BEFORE_0_5_23):
        if sum(has_text(root, f"srt/{path}", text) for path, text in older.old_code.items()) < 2:
            break
        found = older
    return found


def is_older(root: Path) -> bool:
    return release_of(root) is not NEWEST
