"""Options of the whole server: determinism, its own checks, and its fastest paths."""

from specdiff.cases.case import Case
from specdiff.cases.features.record import switch

# Parts of mega_runtime that would outlast their case.
_KEPT_FOR_THE_PROCESS = (
    "SGLANG_OPT_FREEZE_ENV_READS",
    "SGLANG_OPT_SMALL_FIELD_COPY_VECTORIZED",
    "SGLANG_OPT_SPEC_COMPACT_VERIFY_SAMPLING",
    "SGLANG_OPT_SPEC_PACKED_VERIFY_BCAST",
    "SGLANG_OPT_SPEC_POST_VERIFY_ONE_LAUNCH_LOAD",
    "SGLANG_OPT_SPEC_VERIFY_REUSE_STAGED_INPUTS",
)


def has_streams_within_a_step(case: Case) -> bool:
    return not {"plan_stream", "aux_stream", "mega_runtime"}.isdisjoint(case.switches)


def _is_uno_chain(case: Case) -> bool:
    return case.algorithm == "uno" and case.topk == 1


FEATURES = (
    switch(
        "deterministic",
        "`--enable-deterministic-inference`",
        "a history without mixed_chunk or uno",
        lambda case: case.is_history and not case.mixed_chunk and case.algorithm != "uno",
        flags={"enable_deterministic_inference": True},
        served_by=("fa3", "fa4", "triton"),
    ),
    switch(
        "async_asserts",
        "`SGLANG_ENABLE_ASYNC_ASSERT`: SGLang's own checks for NaN and for indices out of range",
        variables={"SGLANG_ENABLE_ASYNC_ASSERT": "1"},
        percent=15,
        evidence="step",
        in_models=True,
    ),
    switch(
        "kv_canary",
        "`--kv-canary raise`: SGLang's own check of what each slot holds",
        "a history with no state or mla, whose pools `attach_canary_buffers` refuses",
        lambda case: case.is_history and not (case.recurrent or case.mla),
        flags={"kv_canary": "raise"},
        # It can follow neither a tree nor a copy to the host.
        optional_if=lambda case, gpu: case.topk > 1 or case.hicache or case.disaggregated,
    ),
    switch(
        "mega_runtime",
        "`SGLANG_ENABLE_NV_MEGA_RUNTIME_OPTIMIZATION`: graphs after the verify, and fewer copies",
        variables={
            "SGLANG_ENABLE_NV_MEGA_RUNTIME_OPTIMIZATION": "1",
            **dict.fromkeys(_KEPT_FOR_THE_PROCESS, "0"),
        },
    ),
    switch(
        "plan_stream",
        "`SGLANG_ENABLE_OVERLAP_PLAN_STREAM`: a step's metadata is planned on a stream of its own",
        "a history without ngram or a chain of uno",
        lambda case: case.is_history and case.algorithm != "ngram" and not _is_uno_chain(case),
        variables={"SGLANG_ENABLE_OVERLAP_PLAN_STREAM": "1"},
        evidence="step",
        in_models=True,
    ),
)
