"""The hierarchical cache, which keeps evicted prefixes on the host."""

from specdiff.cases.case import Case
from specdiff.cases.features.record import minor, switch

DIRECT_COPIES = {"hicache_io_backend": "direct", "hicache_mem_layout": "page_first_direct"}
KERNEL_COPIES = {"hicache_io_backend": "kernel", "hicache_mem_layout": "page_first"}


def _fits(case: Case) -> bool:
    return case.hicache


FEATURES = (
    minor(
        "hicache",
        "In a history: `--enable-hierarchical-cache`, and an evicted prefix is asked for again",
        stage="history",
        percent=8,
        needed_by=("write_back", "packed_draft", "kernel_copies"),
        flags={
            "enable_hierarchical_cache": True,
            **DIRECT_COPIES,
            "hicache_ratio": 3.0,
        },
        optional_if=lambda case, gpu: True,  # The prefix may outlast the other requests.
        in_models=True,
    ),
    switch(
        "write_back",
        "`--hicache-write-policy write_back`: a prefix is copied only as it is evicted",
        "hicache",
        _fits,
        flags={"hicache_write_policy": "write_back"},
        percent=35,
        in_models=True,
    ),
    switch(
        "kernel_copies",
        "SGLang's default copies, `--hicache-io-backend kernel` with `page_first`",
        "hicache, without state or sparse",
        lambda case: case.hicache and not (case.recurrent or case.index_topk),
        flags=KERNEL_COPIES,
        percent=60,
    ),
    switch(
        "packed_draft",
        "the draft is a NextN model, whose keys the host keeps beside the target's",
        "hicache, with eagle or multi_layer and one layer",
        lambda case: (
            case.hicache and case.algorithm in ("eagle", "multi_layer") and not case.full_layers
        ),
        percent=50,
    ),
)
