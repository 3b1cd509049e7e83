"""UNO, whose target drafts for itself: a LoRA turns a block of noise tokens into drafts."""

from specdiff.cases.algorithms.record import ORACLES, TOYS, Algorithm

UNO = Algorithm(
    name="uno",
    worker="UnoWorkerV2",
    server_flags=lambda case: {
        "speculative_algorithm": "UNO",
        "uno_lora_path": "toy",
        "speculative_eagle_topk": case.topk,
        "speculative_num_steps": case.steps if case.topk > 1 else 1,
        "speculative_num_draft_tokens": case.draft_tokens,
    },
    topks=(1, 1, 2, 3, 4),
    steps=(0, *(1, 2, 2, 3, 3, 4, 5) * 3),
    most_topk=16,
    most_draft_tokens=lambda topk, steps: topk * (steps - 1) + 2 if topk > 1 else steps + 1,
    draft_slots=lambda case: case.draft_tokens + 1,
    rejected_asks=("penalties", "bias", "grammar", "logprobs", "hidden_states"),
    sure_tokens=2,
    toy_target=f"{TOYS}.adapted:AdaptedTarget",
    draft_oracle=f"{ORACLES}.uno:UnoOracle",
)
