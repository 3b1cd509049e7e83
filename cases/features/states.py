"""Recurrent layers: their kinds, sizes and options."""

from typing import get_args

from specdiff.cases.case import Case, StateKind
from specdiff.cases.features.layers import has_local_layers
from specdiff.cases.features.record import minor, switch
from specdiff.reference.modes import Mode

STATES = ("gdn", "mamba2", "kda")
STATE_MODES = (Mode.EXTEND, Mode.DECODE, Mode.MIXED, Mode.TARGET_VERIFY, Mode.LOOP)
# In a single pass, for one request: three of the kernels' chunks. More would blur the probe.
MOST_NEW_TOKENS = 192
# The toy has a register for each position, and SGLang's kernels take up to 256.
MOST_REGISTERS = 256


def checkpoint_spacing(case: Case) -> int:
    """The tokens between two checkpoints. Only Mamba2's kernels let a model choose its chunk."""
    return max(16 if case.state == "mamba2" else 64, case.page_size)


def checkpoint_flags(case: Case) -> dict[str, object]:
    buffer = "extra_buffer_lazy" if case.lazy_buffer else "extra_buffer"
    return {
        "mamba_radix_cache_strategy": "no_buffer" if case.no_buffer else buffer,
        "mamba_track_interval": checkpoint_spacing(case),
    }


def positions_used(case: Case) -> int:
    """Under overlap, two steps may go on past the context limit."""
    return case.context_len + 2 * case.most_draft_tokens


def state_size(case: Case) -> int:
    """The size of a head, for K and V alike."""
    if not case.is_history:
        return case.head_dim
    return MOST_REGISTERS if positions_used(case) > MOST_REGISTERS // 2 else MOST_REGISTERS // 2


def _decodes_by_delta_rule(case: Case) -> bool:
    return case.mode == Mode.DECODE and case.state in ("gdn", "kda")


FEATURES = (
    minor(
        "state",
        "The kind of recurrent layer that the target has besides its attention",
        words=get_args(StateKind),
        rules={
            f"state is for {', '.join(STATE_MODES)}": lambda case: case.mode in STATE_MODES,
            "a model with state has no window, chunk or index_topk": lambda case: (
                not (has_local_layers(case) or case.index_topk)
            ),
            "in a history with state, just kda has mla": lambda case: (
                not case.is_history or case.mla == (case.state == "kda")
            ),
            "no model with state has a frozen_kv_mtp or uno draft": lambda case: (
                case.algorithm not in ("frozen_kv_mtp", "uno")
            ),
        },
        shrinks_with=("no_buffer", "lazy_buffer"),
        evidence="oracles",
    ),
    minor(
        "no_buffer",
        "With `state`: `--mamba-radix-cache-strategy no_buffer`, not `extra_buffer`",
        stage="history",
        percent=60,
        rules={
            "no_buffer needs a state, pages of 1 and no overlap": lambda case: (
                case.recurrent and case.page_size == 1 and not case.overlap
            )
        },
    ),
    minor(
        "lazy_buffer",
        "With `state`: `--mamba-radix-cache-strategy extra_buffer_lazy`",
        stage="history",
        percent=30,
        rules={
            "lazy_buffer needs a state and overlap": lambda case: case.recurrent and case.overlap
        },
    ),
    switch(
        "checked_slots",
        "`SGLANG_VALIDATE_MAMBA_REPLAY_STATE_INDICES`: SGLang's own check of a replay's slots",
        "a single pass with state, in a graph",
        lambda case: case.recurrent and case.execution == "graph" and not case.is_history,
        only_in_histories=False,
        percent=40,
    ),
    switch(
        "replay_ssm",
        "`--enable-linear-replayssm-spec`: a verify keeps its inputs, not a state for each node",
        "a history of gdn or kda, with topk 1 and no ragged",
        lambda case: (
            case.is_history and case.state in ("gdn", "kda") and case.topk == 1 and not case.ragged
        ),
        flags={"enable_linear_replayssm_spec": True},
        percent=35,
    ),
    switch(
        "unpacked_decode",
        "Triton's other kernel, which takes Q, K, V and offsets as FlashInfer's and CuTe's do",
        "a decode of gdn or kda, with no decode_ring",
        lambda case: _decodes_by_delta_rule(case) and "decode_ring" not in case.switches,
        only_in_histories=False,
        percent=35,
    ),
    switch(
        "decode_ring",
        "`--enable-linear-replayssm`: a decode keeps its update in a ring beside the state",
        "a decode of gdn or kda, with no unpacked_decode",
        lambda case: _decodes_by_delta_rule(case) and "unpacked_decode" not in case.switches,
        flags={"enable_linear_replayssm": True},
        only_in_histories=False,
        percent=50,
    ),
    switch(
        "stable_rows",
        "`SGLANG_ENABLE_PP_SPEC`: each request has rows of its own for its nodes' states",
        "a target_verify with state",
        lambda case: case.mode == Mode.TARGET_VERIFY and case.recurrent,
        variables={"SGLANG_ENABLE_PP_SPEC": "1"},
        only_in_histories=False,
        percent=25,
    ),
    switch(
        "fused_kda_verify",
        "`SGLANG_OPT_FUSED_KDA_VERIFY`, with `SGLANG_MAMBA_CONV_DTYPE` set to the model's type",
        "a target_verify or a history of kda, with a whole chain of two steps or more",
        # By design `_forward_target_verify` fuses no compact verify, and
        # `_can_run_fused_chain_verify` no tree or shorter chain.
        lambda case: (
            (case.state, case.compact) == ("kda", False)
            and case.topk == 1 < case.steps
            and case.mode in (Mode.TARGET_VERIFY, Mode.LOOP)
        ),
        # SGLang fuses only if the pool has the model's type.
        variables={
            "SGLANG_OPT_FUSED_KDA_VERIFY": "1",
            "SGLANG_MAMBA_CONV_DTYPE": lambda case: case.dtype,
        },
        only_in_histories=False,
        percent=50,
        evidence="step",
        # Beside ReplaySSM it fuses only a batch of one, and adaptive steps may stay too few.
        optional_if=lambda case, gpu: "replay_ssm" in case.switches or case.adaptive,
    ),
)
STATE_FIELDS = {feature.name for feature in FEATURES} - {"state"}
