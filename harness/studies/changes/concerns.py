"""Whether changed code concerns speculation, attention, caches or scheduling."""

import re
from collections.abc import Iterable
from fnmatch import fnmatch

# All of the code in these does.
_CORE = (
    *("*/speculative/*", "*/mem_cache/*", "*/model_executor/*", "*/disaggregation/*"),
    *("*/managers/overlap_utils.py", "*/managers/tp_worker.py", "*/kvcache/*", "*/fla/*"),
)
# No case runs these: a history has no HTTP server or tokenizer process, and its models are toys.
_OUTSIDE = (
    *("*/entrypoints/*", "*/function_call/*", "*/parser/*", "*/grpc/*", "*/connector/*"),
    *("*/models/*", "*/multimodal/*", "*/tokenizer/*", "*tokenizer_*", "*/eplb/*"),
    *("*/sglang/lang/*", "*/sglang/cli/*", "*/sglang/eval/*", "*/sglang/bench*"),
)
# A runtime of its own for images and video, whose attention and schedulers are other things.
_OTHER_PRODUCT = ("*/multimodal_gen/*", "*/diffusion/*")
_WORDS = re.compile(
    r"speculat|(?<![a-z])spec_|get_spec\b|draft|eagle|nextn|(?<![a-z])mtp|(?<![a-z])ngram|dflash"
    r"|dspark|target_verify|attention|attn|(?<![a-z])kv|radix|mamba|schedul|cuda_?graph"
    r"|forward_batch|req_to_token|aux_hidden|accept_len|hicache"
    r"|(?<!lru)_cache(?!_dir|d)|cache_(?!dir|clear)"
)


def concerns(path: str, words: Iterable[str] = ()) -> bool:
    """Goes by the file's path, and by `words`: the changed function's name, and the line's."""
    if _matches(path, _OTHER_PRODUCT):
        return False
    in_package = path.rpartition("sglang/")[2]
    text = re.sub("(?<=[a-z])(?=[A-Z])", "_", " ".join((in_package, *words))).lower()
    return _matches(path, _CORE) or bool(_WORDS.search(text))


def may_be_run(path: str) -> bool:
    """Whether a case could run the file's code."""
    return not _matches(path, (*_OUTSIDE, *_OTHER_PRODUCT))


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(f"/{path}", pattern) for pattern in patterns)
