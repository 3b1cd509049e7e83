"""Checks that each recurrent state is the one after exactly its tokens, and has one owner."""

from collections import Counter
from itertools import zip_longest

from specdiff.harness.faults import Violation
from specdiff.harness.oracles.history.ownership import misownership
from specdiff.harness.oracles.history.script import Script
from specdiff.harness.trace.events import QUARTERS, Buffer, Planned, StatePool
from specdiff.harness.trace.suspect import Suspect
from specdiff.reference.ownership import misowned
from specdiff.reference.toy_models import PRIME, digest
from specdiff.reference.toy_state import CONV_WIDTH, registers

ORACLE = "state"


class StateOracle:
    def __init__(self, script: Script, counts: Counter[str]) -> None:
        self._script, self._counts = script, counts
        self._checked: set[tuple[int, int]] = set()

    def planned(self, memory: Planned, lengths: dict[int, int]) -> None:
        """`lengths` has the committed tokens of each request that has run."""
        if not (pool := memory.state_pool):
            return
        _check_owners(pool)
        # GDN's ReplaySSM keeps the newest tokens in a ring. Then only the outputs show them.
        lags = self._script.case.state == "gdn" and "replay_ssm" in self._script.case.switches
        for request, slot in pool.live.items():
            if request in lengths and not lags:
                subject = f"request {request}'s state"
                self._compare(subject, pool, slot, self._keys(request, lengths[request]))
        cached = dict(memory.contents)[Buffer(0, 0, "V")]
        for slot, path in pool.checkpoints:
            request = self._request_with([cached[at] for at in path])
            subject = f"the checkpoint of request {request}'s first {len(path)} tokens"
            self._compare(subject, pool, slot, self._keys(request, len(path)))
            self._counts["checkpoints"] += (request, len(path)) not in self._checked
            self._checked.add((request, len(path)))

    def _keys(self, request: int, length: int) -> list[int]:
        tokens = self._script.generations[request].tokens(length)
        return list(map(self._script.models.target_key, tokens, range(length)))

    def _request_with(self, digests: list[int]) -> int:
        """A request whose text begins with the tokens that left these in the KV cache."""
        for request, generation in enumerate(self._script.generations):
            if [layers[0] for layers in generation.target_keys(len(digests)).digests] == digests:
                return request
        message = f"a checkpoint lies on {len(digests)} cached tokens with which no request begins"
        raise Violation(ORACLE, "checkpoint of no prefix", message)

    def _compare(self, subject: str, pool: StatePool, slot: int, keys: list[int]) -> None:
        state, suspect = pool.states[slot], Suspect("state", slot=slot)
        wanted = zip_longest(state.registers, registers(keys), fillvalue=0)
        for position, (found, right) in enumerate(wanted):
            if found != QUARTERS * right % PRIME:
                cause = self._fate(found, right, committed=position < len(keys))
                message = (
                    f"{subject} has a {cause} at position {position}, after {len(keys)} tokens"
                )
                raise Violation(ORACLE, cause, message, suspect=suspect)
        window = [*[0] * CONV_WIDTH, *map(digest, keys[-CONV_WIDTH:])][1 - CONV_WIDTH :]
        if state.window != window:
            message = f"{subject} has a convolution window that is not its last tokens'"
            raise Violation(
                ORACLE, "wrong window", message, suspect=Suspect("state", slot=slot, field="window")
            )

    def _fate(self, found: int, right: int, *, committed: bool) -> str:
        # Mamba2 adds a token again. The delta rule goes half of the remaining way.
        twice = 2 * QUARTERS if self._script.case.state == "mamba2" else QUARTERS * 3 // 2
        if not committed:
            return "surplus token"
        if not found:
            return "missing token"
        return "doubled token" if found == twice * right % PRIME else "foreign token"


def _check_owners(pool: StatePool) -> None:
    claims = {"the free list": pool.free, "the radix cache": [c.slot for c in pool.checkpoints]}
    for request, slot in pool.live.items():
        claims[f"request {request}"] = [slot, *pool.spare.get(request, ())]
    if found := misowned(pool.slots, claims):
        raise misownership(ORACLE, "state slot", *found, Suspect("batch"))
