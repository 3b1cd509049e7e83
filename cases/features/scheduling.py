"""How a history's scheduler forms its batches, and what it caches."""

from specdiff.cases.case import Case
from specdiff.cases.features.record import minor, setting, switch


def _prefill_chunks(case: Case) -> list[int]:
    """A recurrent model's prompts are longer, so as to reach its checkpoints."""
    sizes = (16, 32, 48, 64, 80) if case.recurrent else (n * case.page_size for n in (1, 2, 3, 5))
    return [size for size in sizes if size >= 3 and size % case.page_size == 0] or [case.page_size]


FEATURES = (
    minor(
        "overlap",
        "In a history: results arrive one step late",
        stage="history",
        percent=60,
        yields_to=("pp",),
        flags={"disable_overlap_schedule": False},
        # No result may be late.
        optional_if=lambda case, gpu: "prefill_read_first" in case.switches or case.commands,
        in_models=True,
    ),
    minor(
        "prefill_chunk",
        "In a history: the size of a prefill chunk",
        stage="history",
        values=_prefill_chunks,
        percent=40,
        most=1 << 20,
        rules={"prefill_chunk must be whole pages": lambda c: c.prefill_chunk % c.page_size == 0},
        flags={"chunked_prefill_size": lambda case: case.attn_dp * case.prefill_chunk},
        in_models=True,
    ),
    setting(
        "mixed_chunk",
        "running requests decode one token inside a prefill",
        *("eagle", "eagle3", "multi_layer", "dflash", "dspark"),
        percent=40,
        rules={"mixed_chunk needs a prefill_chunk": lambda case: case.prefill_chunk},
        yields_to=("disaggregated", "prefill_tp"),
        flags={"enable_mixed_chunk": True},
        in_models=True,
    ),
    minor(
        "long_runs",
        "In a history: the text seldom forks and the draft seldom errs, so deep drafts pass",
        stage="history",
        percent=8,
        evidence="oracles",
    ),
    switch(
        "no_radix_cache",
        "`--disable-radix-cache`",
        "a history without state or hicache",
        lambda case: case.is_history and not (case.recurrent or case.hicache),
        flags={"disable_radix_cache": True},
        percent=3,
        in_models=True,
    ),
    switch(
        "memory_budget",
        "SGLang sizes its pools from a stated amount of memory, which they must fit into",
        "a history without state or hicache",
        lambda case: case.is_history and not (case.recurrent or case.hicache),
        flags={"max_total_tokens": None},
        percent=5,
    ),
    switch(
        "scarce_windows",
        "`--swa-full-tokens-ratio 0.5` with twice the full pool, so that SWA slots run out first",
        "a history with swa_pool, and no memory_budget or no_radix_cache",
        lambda case: (
            case.is_history
            and case.swa_pool
            and {"memory_budget", "no_radix_cache"}.isdisjoint(case.switches)
        ),
        flags={"swa_full_tokens_ratio": 0.5, "max_total_tokens": lambda case: 2 * case.pool},
        percent=50,
    ),
    switch(
        "prefill_read_first",
        "`SGLANG_DISABLE_OVERLAP_AFTER_PREFILL`, which reads a prefill's result at once",
        "a history with overlap, on one server",
        lambda case: case.is_history and case.overlap and not case.disaggregated,
        variables={"SGLANG_DISABLE_OVERLAP_AFTER_PREFILL": "1"},
        in_models=True,
    ),
)
