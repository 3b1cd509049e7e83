"""Prefill and decode servers: their transfers, and the options of each."""

from collections.abc import Callable
from typing import Any

from specdiff.cases.case import Case
from specdiff.cases.features.blocks import BLOCKS, draft_layer_window
from specdiff.cases.features.record import Feature, minor, switch

MOST_PROCESSES = 8
NO_HIDDEN_STATES = "SGLang returns no hidden states across stages or servers"
# The features that only one of the two servers has.
OF_PREFILL = ("hicache", "write_back", "kernel_copies", "packed_draft", "optimistic_prefill")
OF_DECODE = (
    *("decode_cache", "prompts_only", "backup_in_tensors", "replay_ssm", "dp_coordination"),
    *("reserved_tokens", "slow_polling", "early_first_token"),
)
OF_DP = ("shared_head", "experts")
MISSED = ("missed_by_prefill", "missed_by_decode")
TIMEOUT = 300  # seconds for which one server waits for the other
_TIMEOUTS = {f"SGLANG_DISAGGREGATION_{wait}_TIMEOUT": TIMEOUT for wait in ("BOOTSTRAP", "WAITING")}


def reserved_tokens(case: Case) -> int:
    """For each request on a decode server. They are few, so that memory runs out."""
    return 6 if "reserved_tokens" in case.switches else 1


def clock_jumps(case: Case) -> list[float]:
    """The times to which the clocks jump, in turn, whenever both servers are idle.

    The first two lie just around the timeout. Each request behind the missed one may need another.
    """
    later = [(TIMEOUT + 1.0) * (2 + behind) for behind in range(len(case.requests) - 1)]
    return [TIMEOUT - 0.5, TIMEOUT + 0.5, *later] if {*MISSED} & {*case.switches} else []


def _has_a_ring(case: Case) -> bool:
    return case.algorithm == "dflash" and bool(draft_layer_window(case))


def _of_two_servers(
    name: str,
    help: str,
    needs: str = "",
    fits: Callable[[Case], object] = lambda case: True,
    **more: Any,
) -> Feature:
    def fits_both(case: Case) -> object:
        """The servers are drawn after the requests."""
        return (case.disaggregated and fits(case)) or (case.is_history and not case.requests)

    return switch(name, help, ", ".join(filter(None, ("disaggregated", needs))), fits_both, **more)


def host_fits_a_stage(case: Case) -> bool:
    """SGLang refuses a host cache for a draft that has more layers than the last stage."""
    return not (case.hicache and case.full_layers and case.local_draft)


def _has_stages(case: Case) -> bool:
    plain = host_fits_a_stage(case) and not (case.swa_pool or case.recurrent or case.index_topk)
    return plain and case.algorithm in ("eagle", *BLOCKS) and (case.prefill_tp or case.attn_tp) < 4


def _has_few_ranks(case: Case) -> bool:
    return case.tp * (1 + case.stages) <= MOST_PROCESSES


def _allocates_late(case: Case) -> bool:
    refused = case.hicache or case.swa_pool or case.recurrent or _has_a_ring(case)
    gathers_latents = case.mla and case.prefill_tp > case.attn_tp
    return not (refused or gathers_latents or "decode_cache" in case.switches)


SWITCHES = (
    _of_two_servers(
        "late_transfers",
        "the threads that transfer and take messages miss ticks, so that transfers overtake",
        percent=60,
        evidence="oracles",
        in_models=True,
    ),
    _of_two_servers(
        "failed_transfer",
        "one of the first writes fails halfway",
        percent=12,
        optional_if=lambda case, gpu: True,  # There may be fewer writes.
    ),
    _of_two_servers(
        "late_registration",
        "the prefill server's ranks register one by one, while the first requests arrive",
        percent=25,
        evidence="oracles",
    ),
    *(
        _of_two_servers(
            name,
            f"the last request never reaches the {name.removeprefix('missed_by_')} server",
            f"with several requests, and no {other}",
            lambda case, other=other: len(case.requests) > 1 and other not in case.switches,  # type: ignore[misc]
            variables=_TIMEOUTS,
            percent=10,
            evidence="oracles",
        )
        for name, other in (MISSED, MISSED[::-1])
    ),
    _of_two_servers(
        "fragmented",
        "each server's free pages are in an order of their own, and freed metadata is taken next",
        percent=50,
        evidence="oracles",
        in_models=True,
    ),
    _of_two_servers(
        "prefill_pp",
        "the prefill server is a pipeline of two stages",
        "with eagle, dflash or dspark, and no swa_pool, state or sparse",
        _has_stages,
        percent=30,
        evidence="oracles",
    ),
    _of_two_servers(
        "prefill_dp",
        "the prefill server has DP attention too",
        "with dp_attention, and no prefill_tp",
        lambda case: case.dp_attention and not case.prefill_tp and _has_few_ranks(case),
        percent=40,
        evidence="oracles",
    ),
    _of_two_servers(
        "routed_prefill",
        "`--load-balance-method round_robin`: the decode server must ask which rank prefills",
        "with prefill_dp",
        lambda case: "prefill_dp" in case.switches,
        flags={"load_balance_method": "round_robin"},
        percent=40,
        evidence="oracles",
    ),
    _of_two_servers(
        "decode_cache",
        "`--disaggregation-decode-enable-radix-cache`, with which a cached prefix is not sent",
        "with eagle, eagle3, dflash or dspark, and no no_radix_cache or lazy_buffer",
        lambda case: (
            case.algorithm in ("eagle", "eagle3", *BLOCKS)
            and not (case.lazy_buffer or "no_radix_cache" in case.switches)
        ),
        flags={"disaggregation_decode_enable_radix_cache": True, "disable_radix_cache": False},
        percent=30,
    ),
    _of_two_servers(
        "prompts_only",
        "`--disaggregation-decode-radix-cache-prompt-only`",
        "with decode_cache",
        lambda case: "decode_cache" in case.switches,
        flags={"disaggregation_decode_radix_cache_prompt_only": True},
        percent=30,
    ),
    _of_two_servers(
        "backup_in_tensors",
        "`--disaggregation-decode-retraction-backup cpu_tensor`, in place of a pool on the host",
        flags={"disaggregation_decode_retraction_backup": "cpu_tensor"},
        percent=20,
    ),
    _of_two_servers(
        "optimistic_prefill",
        "`--optimistic-prefill-attempts 2`: a prefill does not wait for the decode server's slots",
        "with no prefill_pp",
        lambda case: "prefill_pp" not in case.switches,
        flags={"optimistic_prefill_attempts": 2},
        percent=20,
    ),
    _of_two_servers(
        "late_allocation",
        "`--disaggregation-decode-allocation-policy prefill_complete`",
        "with no decode_cache, hicache, swa_pool, state, draft's ring, or mla from more ranks",
        _allocates_late,
        flags={"disaggregation_decode_allocation_policy": "prefill_complete"},
        percent=15,
    ),
    _of_two_servers(
        "kv_checksum",
        "`--disaggregation-enable-kv-checksum`, which must find no fault",
        flags={"disaggregation_enable_kv_checksum": True},
        percent=20,
    ),
    _of_two_servers(
        "reserved_tokens",
        "`--num-reserved-decode-tokens 6`, where other histories have 1",
        percent=35,
        evidence="oracles",
    ),
    _of_two_servers(
        "slow_polling",
        "`--disaggregation-decode-polling-interval 3`",
        flags={"disaggregation_decode_polling_interval": 3},
        percent=15,
    ),
    _of_two_servers(
        "early_first_token",
        "`--disaggregation-decode-first-token-stream admission`",
        flags={"disaggregation_decode_first_token_stream": "admission"},
        percent=15,
    ),
)
FEATURES = (
    minor(
        "disaggregated",
        "In a history: a prefill server hands each request to a decode server, through Mooncake",
        rules={
            "SGLang refuses rejection with a token_map on a decode server": lambda case: (
                not (case.rejection and case.token_map)
            ),
            "a prefill server has no request to mix in": lambda case: not case.mixed_chunk,
            NO_HIDDEN_STATES: lambda case: "hidden_states" not in case.asks,
        },
        evidence="oracles",
        needed_by=("prefill_tp", *(one.name for one in SWITCHES)),
        shrinks_with=("prefill_tp",),
        of_batches=True,
        in_models=True,
    ),
    minor(
        "prefill_tp",
        "With `disaggregated`: the prefill server's ranks, 1, 2 or 4, if they are not `attn_tp`",
        most=4,
        rules={
            "prefill_tp is 1, 2 or 4": lambda case: case.prefill_tp != 3,
            "SGLang runs uno on one rank": lambda case: case.algorithm != "uno",
            "SGLang refuses unequal TP for a draft's ring, and for plain heads beside mla": (
                lambda case: not (case.algorithm in BLOCKS and case.mla) and not _has_a_ring(case)
            ),
            "a toy's state has one head on each rank": lambda case: not case.recurrent,
        },
        evidence="oracles",
        of_batches=True,
        in_models=True,
    ),
    *SWITCHES,
)
