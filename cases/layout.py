"""The processes that play a history: its servers, and the ranks of each."""

from dataclasses import dataclass
from typing import Literal

from specdiff.cases.case import Case

Role = Literal["whole", "prefill", "decode"]
_NOT_IN_PREFILL = ("shared_head", "experts", "second_rank", "replay_ssm")


@dataclass(frozen=True)
class Place:
    """One rank of one server. Its `case` has that server's settings."""

    case: Case
    index: int = 0  # among all the history's processes
    role: Role = "whole"
    rank: int = 0  # in its server
    heads: int = 1  # of each toy layer, over all ranks
    any_dp: bool = False  # whether this server or the other has DP attention

    @property
    def node(self) -> int:
        return int(self.role == "prefill")

    @property
    def stage(self) -> int:
        return self.rank // self.case.tp

    @property
    def is_last_stage(self) -> bool:
        return self.stage == self.case.pp - 1

    @property
    def dp_rank(self) -> int:
        return self.rank % self.case.tp // self.case.attn_tp

    @property
    def twins(self) -> tuple[int, ...]:
        """The indices of the processes that run the same batches on other heads, and its own."""
        first = self.index - self.rank % self.case.attn_tp
        return tuple(range(first, first + self.case.attn_tp))

    @property
    def talks_to_clients(self) -> bool:
        return self.stage == 0 and self.rank % self.case.attn_tp == 0

    @property
    def requests(self) -> list[int]:
        """The indices of those that it serves."""
        turn, ranks = "second_rank" in self.case.switches, self.case.attn_dp
        own = enumerate(self.case.requests)
        return [index for index, r in own if (r.rank + turn) % ranks == self.dp_rank]

    def __str__(self) -> str:
        return f"rank {self.rank}" if self.role == "whole" else f"{self.role} rank {self.rank}"


def places_of(case: Case) -> list[Place]:
    servers: dict[Role, Case] = {"whole": case}
    if case.disaggregated:
        switches = tuple(name for name in case.switches if name not in _NOT_IN_PREFILL)
        prefill = case.replace(dp_attention=False, dp_ranks=2, switches=switches)
        prefill = prefill.replace(attn_tp=case.prefill_tp or case.attn_tp)
        servers = {"decode": case, "prefill": prefill}
    ranks = [(own, role, n) for role, own in servers.items() for n in range(own.tp * own.pp)]
    # A budget that divides the heads by the wrong count shows only if a rank has several.
    heads = max(case.attn_tp, case.prefill_tp, case.tp * ("memory_budget" in case.switches))
    heads *= 2 if case.prefill_tp else 1  # So that a transfer moves several in one slice.
    any_dp = case.dp_attention
    return [Place(own, at, role, n, heads, any_dp) for at, (own, role, n) in enumerate(ranks)]
