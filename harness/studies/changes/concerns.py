"""Whether changed code concerns speculation, attention, caches or scheduling."""

import re
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from specdiff.harness.environment.model_classes import MODELS
from specdiff.harness.studies.changes.families import families_running

# All of the code in these does.
_CORE = (
    *("*/speculative/*", "*/mem_cache/*", "*/model_executor/*", "*/disaggregation/*"),
    *("*/managers/overlap_utils.py", "*/managers/tp_worker.py", "*/kvcache/*", "*/fla/*"),
    *("*/managers/req.py", "*/batch_overlap/*"),
)
# No case runs these: a history has no HTTP server or tokenizer process.
_OUTSIDE = (
    *("*/entrypoints/*", "*/function_call/*", "*/parser/*", "*/grpc/*", "*/connector/*"),
    *("*/multimodal/*", "*/tokenizer/*", "*tokenizer_*", "*/eplb/*"),
    *("*/sglang/lang/*", "*/sglang/cli/*", "*/sglang/eval/*", "*/sglang/bench*"),
)
# A runtime of its own for images and video, whose attention and schedulers are other things.
_OTHER_PRODUCT = ("*/multimodal_gen/*", "*/diffusion/*")
_OF_SPECULATION = (
    r"speculat|(?<![a-z])spec_|get_spec\b|draft|eagle|nextn|(?<![a-z])mtp|(?<![a-z])ngram|dflash"
    r"|dspark|target_verify|aux_hidden|layers_to_capture|accept_len"
)
# These mean one thing wherever they stand.
_SURE = re.compile(rf"{_OF_SPECULATION}|req_to_token|page_table|(?<![a-z])(kv?|v)_(cache|pool)")
_LIKELY = re.compile(
    rf"{_SURE.pattern}|attention|attn|(?<![a-z])(kv|dsa|verify)|radix|mamba|schedul|cuda_?graph"
    r"|forward_batch|hicache|prefill|decode_rows|(?<!lru)_cache(?!_dir|d)|cache_(?!dir|clear)"
)


def concerns(path: str, words: Iterable[str] = (), around: Iterable[str] = ()) -> bool:
    """Goes by the path, the `words` of a function's name and changed line, and those `around`."""
    if _matches(path, _OTHER_PRODUCT):
        return False
    own = _snake_case(path.rpartition("sglang/")[2], *words)
    return _matches(path, _CORE) or bool(_LIKELY.search(own) or _SURE.search(_snake_case(*around)))


def _snake_case(*words: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", " ".join(words)).lower()


def may_be_run(path: str, top: Path) -> bool:
    """Whether a case could run the code of this file of the checkout at `top`."""
    package, found, _ = f"/{path}".rpartition(f"/{MODELS}/")
    if found:
        return bool(families_running([f"/{path}"], top / package.lstrip("/")))
    return not _matches(path, (*_OUTSIDE, *_OTHER_PRODUCT))


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(f"/{path}", pattern) for pattern in patterns)
