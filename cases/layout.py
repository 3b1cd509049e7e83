"""The processes that play a history: its servers, and the ranks of each."""

from dataclasses import dataclass
from typing import Literal

from specdiff.cases.case import Case
from specdiff.cases.features.disaggregation import OF_DECODE, OF_DP, OF_PREFILL

Role = Literal["whole", "prefill", "decode"]
MOST_DP_RANKS = 4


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
        indices, ranks = range(len(self.case.requests)), self.case.attn_dp
        arriving = indices[:-1] if f"missed_by_{self.role}" in self.case.switches else indices
        return [index for index in arriving if self._turn(index) % ranks == self.dp_rank]

    def room(self, request: int) -> int:
        """The request's number on both servers. Unless routed, it tells the prefill's rank."""
        misleads = "routed_prefill" in self.case.switches
        return MOST_DP_RANKS * (1 + request) + self._turn(request) + misleads

    def _turn(self, request: int) -> int:
        return self.case.requests[request].rank + ("second_rank" in self.case.switches)

    def __str__(self) -> str:
        return f"rank {self.rank}" if self.role == "whole" else f"{self.role} rank {self.rank}"


def _without(case: Case, switches: tuple[str, ...]) -> Case:
    return case.replace(switches=tuple(name for name in case.switches if name not in switches))


def _prefill_server(case: Case) -> Case:
    own = _without(case, OF_DECODE).replace(attn_tp=case.prefill_tp or case.attn_tp)
    if "prefill_dp" not in case.switches:
        own = _without(own, OF_DP).replace(dp_attention=False, dp_ranks=2)
    if "prefill_pp" in case.switches:
        own = own.replace(pp=2, overlap=False)
    return own


def places_of(case: Case) -> list[Place]:
    servers: dict[Role, Case] = {"whole": case}
    if case.disaggregated:
        decode = _without(case, OF_PREFILL).replace(hicache=False)
        servers = {"decode": decode, "prefill": _prefill_server(case)}
    ranks = [(own, role, n) for role, own in servers.items() for n in range(own.tp * own.pp)]
    # A budget that divides the heads by the wrong count shows only if a rank has several.
    heads = max(case.attn_tp, case.prefill_tp, case.tp * ("memory_budget" in case.switches))
    heads *= 2 if case.prefill_tp else 1  # So that a transfer moves several in one slice.
    any_dp = case.dp_attention
    return [Place(own, at, role, n, heads, any_dp) for at, (own, role, n) in enumerate(ranks)]
