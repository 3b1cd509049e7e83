"""The edges of a single pass, which specdiff's driver brings about itself."""

from specdiff.cases.case import CONTEXT_MARGIN, Case
from specdiff.cases.features.record import Feature, minor
from specdiff.reference.modes import Mode


def _overshoot(case: Case) -> int:
    if case.is_history:
        # Under overlap a step runs on top of an accepted run that has ended the request.
        beyond = case.most_draft_tokens + (case.most_steps + 1 if case.overlap else 0)
        return max(0, max(map(case.seq_len, case.requests)) + beyond - case.context_len)
    ends = (r.prefix + case.depth(r) for batch in case.batches for r in batch)
    return max(0, max(ends) - case.context_len)


def _full_batch(case: Case) -> bool:
    if case.is_history or case.padding or case.spare:
        return False
    return min(map(case.seq_len, case.requests)) == case.context_len - CONTEXT_MARGIN


FEATURES = (
    Feature(
        "overshoot",
        "How many positions past `context_len` speculation reaches",
        _overshoot,
        of_batches=True,
        most=1 << 20,
        evidence="oracles",
    ),
    minor(
        "host_lens",
        "The batch is made to carry `seq_lens_cpu`, as those without speculation do",
        lambda case: case.host_lens or not case.judged_mode.speculative,
        evidence="oracles",
        stage="pass",
        percent=35,
        rules={
            "host_lens is a choice only in speculative modes": lambda c: c.judged_mode.speculative
        },
    ),
    Feature(
        "late_tree",
        "A verify is planned before its tree exists, as with `SGLANG_ENABLE_OVERLAP_PLAN_STREAM`",
        stage="pass",
        rules={
            "late_tree is for target_verify in a graph": lambda case: (
                case.mode == Mode.TARGET_VERIFY and case.execution == "graph"
            )
        },
    ),
    Feature(
        "swa_target",
        "A draft without window layers, whose target has a separate SWA pool",
        stage="pass",
        rules={
            "swa_target is for a draft mode with neither swa_pool nor mla": lambda case: (
                case.mode.record.on_draft and not (case.swa_pool or case.mla)
            )
        },
    ),
    Feature(
        "full_batch",
        "In a single pass: no row is padded or spare, and every request is at the context limit",
        _full_batch,
        of_batches=True,
        in_plain_cases=True,
    ),
    minor(
        "few_marks",
        "In a single pass of one long request: only some thousands of its keys are told apart",
        rules={"few_marks is for single passes": lambda case: case.mode.record.family == "pass"},
    ),
)
