"""DFLASH and DSPARK, which draft a block of `steps` tokens in one pass."""

from specdiff.cases.algorithms.record import ORACLES, TOYS, Algorithm

DFLASH = Algorithm(
    name="dflash",
    worker="DFlashWorkerV2",
    server_flags=lambda case: {
        "speculative_algorithm": "DFLASH",
        "speculative_dflash_block_size": case.draft_tokens,
        "speculative_draft_window_size": case.draft_window or None,
    },
    steps=(0, *(1, 2, 2, 3, 3, 4, 7) * 3),
    most_topk=1,
    captured=2,
    drafts_blocks=True,
    own_verify=True,
    rejected_asks=("hidden_states",),
    toy_draft=f"{TOYS}.block_drafts:DFlashToy",
    draft_oracle=f"{ORACLES}.blocks:DFlashOracle",
)
DSPARK = Algorithm(
    name="dspark",
    worker="DSparkWorkerV2",
    server_flags=lambda case: {
        "speculative_algorithm": "DSPARK",
        "speculative_dspark_block_size": case.steps,
    },
    steps=(1, 2, 2, 3, 3, 4, 7),
    most_topk=1,
    captured=2,
    drafts_blocks=True,
    own_verify=True,
    rejected_asks=("hidden_states",),
    toy_draft=f"{TOYS}.block_drafts:DSparkToy",
    draft_oracle=f"{ORACLES}.blocks:DSparkOracle",
)
