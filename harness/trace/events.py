"""What a scheduler is seen to do. Requests are named by their index in the case."""

from collections.abc import Sequence
from typing import NamedTuple, Union

import msgspec

from specdiff.reference.rows import Row

# A register is read in quarters of a mark, since the delta rule blends what is written twice.
QUARTERS = 4
COLUMNS = 256  # that are kept of a real model's hidden state


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag=True, tag_field="event"):
    """A history is played by nodes, each of one or more ranks, whose work goes on streams."""

    tick: int = -1  # the turn of the scheduler's loop; -1 while it starts
    node: int = 0
    rank: int = 0
    stream: str = ""


class Counters(NamedTuple):
    """What the scheduler has counted for a request."""

    committed: int
    outputs: int
    verifies: int
    correct_drafts: int
    histogram: tuple[int, ...]  # verifies by their number of correct drafts
    retractions: int
    finished: bool


class Holding(NamedTuple):
    """A request's row of the request table."""

    allocated: int
    from_cache: int  # leading slots that belong to the radix cache
    slots: list[int]  # the whole row


class Buffer(NamedTuple):
    """One layer's K or V in a model's cache."""

    model: int  # 0 is the target; the drafts follow
    layer: int
    kind: str

    def __str__(self) -> str:
        name = f"{model_name(self.model)} {self.kind}"
        return f"{name} of layer {self.layer}" if self.layer else name


def model_name(model: int) -> str:
    return ("target", "draft", f"draft {model}")[min(model, 2)]


class WindowPool(NamedTuple):
    """The separate pool of the window layers."""

    slots: range
    free: list[int]
    of_slot: list[int]  # for each slot of the full pool, its slot here; 0 if it has none


class State(NamedTuple):
    """The digests in one recurrent state."""

    registers: list[int]  # by position, with each mark counted QUARTERS times
    window: list[int]  # the convolution's inputs, oldest first


class CachedState(NamedTuple):
    """What SGLang calls a state's checkpoint."""

    slot: int
    path: list[int]  # the KV slots of the prefix under which the radix cache keeps it


class StatePool(NamedTuple):
    slots: range
    free: list[int]
    live: dict[int, int]  # each request's slot
    spare: dict[int, list[int]]  # the slots in which it collects checkpoints
    checkpoints: list[CachedState]
    states: dict[int, State]  # in the live slots and the checkpoints'


class Planned(Event):
    """The memory, once a tick's batch has been chosen and its slots allocated."""

    slots: range
    free: list[int]
    cached: list[int]
    holdings: dict[int, Holding]
    contents: list[tuple[Buffer, list[int]]]  # the digest that is found through each slot
    counters: dict[int, Counters]
    window_pool: WindowPool | None = None
    state_pool: StatePool | None = None
    on_host: int = 0  # the slots that the hierarchical cache uses there
    in_transfer: Sequence[int] = ()  # slots that a prefill stage frees once they have been sent


class Call(NamedTuple):
    """One forward pass of a model. A graph's padding follows the real rows."""

    model: int
    rows: list[Row]


class LookedUp(Event):
    """What NGRAM's corpus is asked to continue."""

    request: int
    tail: list[int]
    length: int  # of the whole text; it tells the corpus how far to advance its last match
    parents: Sequence[int] = ()  # of each draft in the tree that it gives


class Forgot(Event):
    """NGRAM's corpus is told to drop the last match of these requests."""

    requests: list[int]


class CorpusCleared(Event):
    """A flush has emptied NGRAM's corpus."""


class PromptsLeftOut(Event):
    """This is an older release, which by design puts no prompt into NGRAM's corpus."""


class Ran(Event):
    """A batch: a prefill of each request's `spans`, or else a speculative step."""

    requests: list[int]
    spans: list[range] | None
    calls: list[Call]
    emitted: list[list[int]]  # each request's new tokens
    width: int  # the draft tokens that the result says were verified
    caps: list[int]  # how many of them each request may accept, if the verify is ragged
    unfinished: int | None  # the request whose prefill goes on in a later chunk
    decoding: Sequence[int] = ()  # running requests, which take one token in a mixed prefill
    uncut: Sequence[int] = ()  # DSPARK's statistic: what each would have emitted without its cap


class MinimumLowered(Event):
    """The scheduler has lowered a request's `min_new_tokens`, as it may to the request's limit."""

    request: int
    limit: int


class Received(Event):
    """A decode server takes up a request, whose keys have come from a transfer or from its host."""

    request: int
    outputs: int
    cached: int = 0  # tokens of its prompt that the prefill server did not compute


class HeldToDeadline(Event):
    """A decode server frees an abandoned transfer's slots with no word from the prefill server."""


class Admitted(Event):
    """A decode server has given slots to more requests."""

    active: int  # the unfinished requests that now have slots
    spare: int  # slots that are free or in the cache
    running: Sequence[tuple[int, int]] = ()  # for each request: its tokens now, and at its limit


class MetadataRows(Event):
    """Those that carry a request's first token between the servers, once both are idle."""

    count: int
    free: list[int]


class ClockJumped(Event):
    """Both servers were idle, so time has passed."""

    seconds: float  # since the start


class Idled(Event):
    """A rank with no requests has taken part in the other ranks' batch."""

    entries: dict[int, int]  # how often it called each model
    prefilling: bool
    drafts_alone: bool  # each rank has the whole draft model, so that its calls wait for no other


class Settled(Event):
    """The oldest batch's result was processed."""

    before: list[Counters]
    after: list[Counters]


class Usage(NamedTuple):
    """The counts of tokens that a client is told."""

    prompt: int
    cached: int
    cached_by_tier: dict[str, int]
    of_media: int


class Sent(Event):
    """A message to the client."""

    request: int
    tokens: list[int]
    finish: str | None  # "length", "stop" or "abort"
    reason: str = ""
    # For each of `tokens`: its logprob and token, and then those of the likeliest few.
    logprobs: Sequence[Sequence[tuple[float, int]]] = ()
    # For each output so far, the digests in the hidden state that gave it.
    hidden_states: Sequence[tuple[int, ...]] = ()
    # For each token of the prompt but the first, once.
    prompt_logprobs: Sequence[float] = ()
    # Of a real model, in place of `hidden_states`: the first numbers of each.
    hidden_rows: Sequence[Sequence[float]] = ()
    # For each of `tokens`: those among which it was sampled, and their logprobs.
    masks: Sequence[tuple[Sequence[int], Sequence[float]]] = ()
    usage: Usage | None = None


Rows = list[list[float]]


class DraftCall(NamedTuple):
    """One request's share of a forward pass of a real draft."""

    model: int
    stage: str  # "prefill", "step" or "extend"
    tokens: list[int]  # a step's
    logits: Rows
    hidden: Rows  # the first numbers of each state


class Computed(Event):
    """What real models gave for one request of the batch whose `Ran` follows."""

    request: int
    logits: Rows  # the target's: for each node of a verify, or for a prefill's last token
    drafts: list[DraftCall]
    tokens: Sequence[int] = ()  # of the verify's nodes
    parents: Sequence[int] = ()
    proposed: Sequence[int] = ()  # the draft's own tokens, before some were replaced


class Loaded(Event):
    """A real class has taken its checkpoint."""

    draft: bool
    modules: list[str]  # of its class and of that one's bases
    tensors: int
    wrong: list[str]  # the parameters that do not hold their tensors


class Answered(Event):
    """The plain server has served one request alone, with one prefill."""

    prompt: list[int]
    change: str  # what was done to the models meanwhile, if anything
    logprobs: Rows  # after each of the prompt's last tokens
    hidden: Rows  # of the same tokens
    batches: list[Computed]


class Started(Event):
    """SGLang has checked the server's flags."""

    flags: dict[str, tuple[str, str]]  # as each was given, and as it came out


class Allocated(Event):
    """The bytes of the models' KV pools, which SGLang has sized from a budget."""

    budget: int
    by_model: dict[int, int]  # without each pool's page of padding
    on_host: bool = False


class Seen(Event):
    """The code of this feature has run."""

    feature: str


class Replied(Event):
    """The scheduler's answer to a flush, or to one message of a weight update."""

    success: bool
    message: str


class Versions(Event):
    """The weights with which each model of the last batch ran, by the tick of their update."""

    by_model: dict[int, int]


class Rejected(Event):
    request: int
    reason: str


class Given(Event):
    """The fields of a model's batch that real models read, and a toy has no use for."""

    model: int
    mode: str
    requests: int
    rows: dict[str, int]  # in each field that has one for each request
    lacks_mrope: bool


class Proposed(Event):
    """Rejection sampling is given each row's drafts, with the draft model's probabilities."""

    drafts: list[list[int]]
    chances: list[list[float]]


class Selected(Event):
    """For each request, whether DFlash2's selector was told that it is greedy."""

    greedy: dict[int, bool]


class Estimated(Event):
    """The estimator of acceptance learns from tensors of these lengths."""

    rows: list[int]


class Copied(Event):
    """On a GPU, a field of a result as the scheduler reads it: on the device, and in its copy."""

    field: str
    source: list[int]
    copy: list[int]


class Access(NamedTuple):
    """One side of a race."""

    stream: str
    writes: bool
    file: str
    line: int
    function: str
    tick: int


class Raced(Event):
    """The second access may come before the first, or during it."""

    buffer: str  # the variable that it was assigned to, if any
    made: str
    pinned: bool
    size: int  # the bytes that both touch
    first: Access
    second: Access
    freed: bool  # the second is an allocation, which may get the buffer's memory
    # Where the second's stream last waited for the first's, and where that event was recorded.
    last_wait: str
    last_event: str


class Overran(Event):
    """Something wrote into the guard band of a buffer."""

    site: str
    shape: tuple[int, ...]
    after: bool


class Launched(NamedTuple):
    """A kernel's launch or, with no kernel, a call of a model."""

    mode: str  # the name of SGLang's ForwardMode
    kernel: str = ""
    classes: tuple[str, ...] = ()  # the launching backend's class, and then its bases
    replayed: bool = False


class Ended(Event):
    """The scheduler went idle, or ran out of ticks."""

    limits: dict[int, int]  # max_new_tokens, as the scheduler capped it
    launches: list[Launched]
    host_waits: Sequence[str] = ()  # emulated: the functions whose calls of torch wait


OfTheCorpus = LookedUp | Forgot | CorpusCleared | PromptsLeftOut
AnyEvent = Union[*Event.__subclasses__()]  # type: ignore[valid-type]
