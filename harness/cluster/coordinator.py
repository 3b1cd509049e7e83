"""Decides who runs, and answers the ranks' calls. It starts no process and reads no pipe."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from specdiff.cases.choices import SeededChooser
from specdiff.cases.features.disaggregation import clock_jumps
from specdiff.cases.layout import Place
from specdiff.harness.cluster.calls import (
    AwaitReceiver,
    Call,
    Channel,
    ClockJump,
    Disagreement,
    Exchange,
    Expect,
    Finished,
    Idle,
    Mail,
    Receive,
    Send,
    Tick,
    Waiting,
)

# Ticks of each rank, with no batch and no mail anywhere, that mean the servers have stopped.
IDLE_TICKS = 8


class Coordinator:
    """Given the calls in the same order, it gives the same answers."""

    def __init__(self, places: Sequence[Place]) -> None:
        self._places, self._chooser = places, SeededChooser(places[0].case.seed, "turns")
        self._waiting: dict[int, Waiting] = {}
        self.answers: dict[int, object] = {}  # for the caller to take
        self.finished: dict[int, Finished] = {}
        self._sent: dict[Channel, list[Send]] = defaultdict(list)
        self._expected = Counter[Channel]()
        self._mail: dict[int, list[object]] = defaultdict(list)
        self._idle, self._out_of_ticks = Counter[int](), set[int]()
        self._jumps = clock_jumps(places[0].case)

    @property
    def running(self) -> list[int]:
        ranks = range(len(self._places))
        return [rank for rank in ranks if rank not in self._waiting and rank not in self.finished]

    def handle(self, rank: int, call: Call) -> None:
        match call:
            case Send():
                self._sent[call.channel].append(call)
            case Expect():
                self._expected[call.channel] += 1
            case Mail():
                self._post(call)
            case Finished():
                self.finished[rank] = call
            case Tick():
                self._waiting[rank] = call
                self._out_of_ticks |= {self._places[rank].node} if call.is_last else set()
                self._idle[rank] += 1
                if call.busy:
                    self._idle.clear()
            case _:
                self._waiting[rank] = call
        for waiter in list(self._waiting):
            if waiter in self._waiting:
                self._try(waiter)
        if self._waiting and not self.running:
            self._next_turn()

    def _post(self, mail: Mail) -> None:
        self._mail[mail.to].append(mail.data)
        self._idle.clear()

    def _answer(self, rank: int, answer: object) -> None:
        del self._waiting[rank]
        self.answers[rank] = answer

    def _try(self, rank: int) -> None:
        match call := self._waiting[rank]:
            case Exchange():
                self._try_exchange(rank, call)
            case AwaitReceiver() if self._expected[call.channel] > call.number:
                self._answer(rank, None)
            case Receive() if len(self._sent[call.channel]) > call.number:
                sent = self._sent[call.channel][call.number]
                if sent.what == call.what:
                    self._answer(rank, sent.data)
                else:
                    sender = f"{self._places[call.channel[1]]} sent {sent.what} at {sent.site}"
                    told = f"a message does not fit:\n{sender}\n{self._where(rank)}"
                    self._answer(rank, Disagreement("messages differ", told))

    def _try_exchange(self, rank: int, own: Exchange) -> None:
        calls = {member: self._waiting.get(member) for member in own.group[1]}
        arrived = {m: c for m, c in calls.items() if type(c) is Exchange and c.group == own.group}
        if any(call.what != own.what for call in arrived.values()):
            told = "\n".join(["the ranks' collectives differ:", *map(self._where, arrived)])
            self._answer(rank, Disagreement("collectives differ", told))
        elif len(arrived) == len(calls):
            for member in calls:
                self._answer(member, [call.data for call in arrived.values()])

    def _next_turn(self) -> None:
        """Every rank waits. One server's ranks go on, so that the two keep no common pace."""
        ticking = [rank for rank, call in sorted(self._waiting.items()) if type(call) is Tick]
        left = [place for place in self._places if place.index not in self.finished]
        idle = all(self._idle[place.index] >= IDLE_TICKS for place in left)
        if idle and self._jumps:
            idle, jump = False, ClockJump(self._jumps.pop(0))
            for place in left:
                self._post(Mail(place.index, jump))
        if ticking and (idle or self._out_of_ticks >= {place.node for place in left}):
            for rank in list(self._waiting):
                self._answer(rank, Idle())
        elif ticking:
            node = self._chooser.pick(sorted({self._places[rank].node for rank in ticking}))
            for rank in (rank for rank in ticking if self._places[rank].node == node):
                self._answer(rank, self._mail.pop(rank, []))
        if stuck := self._stuck(ticking):
            told = "\n".join(["every rank waits:", *map(self._where, stuck)])
            self._answer(min(self._waiting.keys() & stuck), Disagreement("deadlock", told))

    def _stuck(self, ticking: list[int]) -> list[int]:
        """The ranks of a server of which none can go on."""
        for node in {self._places[rank].node for rank in self._waiting}:
            own = [place.index for place in self._places if place.node == node]
            if not set(own) & {*ticking, *self.running}:
                return own
        return []

    def _where(self, rank: int) -> str:
        place = self._places[rank]
        match call := self._waiting.get(rank):
            case Exchange():
                return f"{place} is in {call.what} on {call.group[0]}, at {call.site}"
            case Receive():
                sender = self._places[call.channel[1]]
                return f"{place} waits for {call.what} from {sender}, at {call.site}"
            case AwaitReceiver():
                receiver = self._places[call.channel[2]]
                return f"{place} waits for {receiver} to take a message, at {call.site}"
        return f"{place} has ended"
