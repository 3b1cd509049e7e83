"""The toy drafts that SGLang's DFLASH and DSPARK workers load."""

from typing import Any

import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from torch import Tensor

from specdiff.cases.validity import MAX_BATCH_SIZE
from specdiff.harness.device.graphs import as_pure_kernel
from specdiff.harness.device.launches import note_model_call
from specdiff.harness.faults import Fake, Stub
from specdiff.harness.hooks import replace_on
from specdiff.harness.names import Name
from specdiff.harness.sglang_adapter.loop.attention import CountingAttention, marks_of
from specdiff.harness.sglang_adapter.loop.hidden import HIDDEN_SIZE, packed, unpacked
from specdiff.harness.sglang_adapter.loop.models import Hidden, ToyModel, Toys
from specdiff.reference.drafts.blocks import SELECTOR_CANDIDATES, context_key
from specdiff.reference.toy_models import CHANNELS, VOCAB_SIZE, ToyModels

_DFLASH, _DSPARK = "sglang.srt.models.dflash", "sglang.srt.models.dspark"
_SELECTOR, _WALK = Name(f"{_DFLASH}:CandidateSelector"), Name(f"{_DFLASH}:selector_walk_triton")
_CONFIDENCE, _MARKOV = Name(f"{_DSPARK}:DSparkConfidenceHead"), Name(f"{_DSPARK}:VanillaMarkov")
_WRITE_CONTEXT = Name(f"{_DSPARK}:DSparkDraftMixin.write_target_hidden_kv")
_FUSED_WRITES = [
    Name(f"{_DSPARK}:DSparkDraftMixin.{name}")
    for name in ("_fused_kv_write_bundle", "_stacked_ctx_kv_params")
]


class ContextProjection(Fake):
    """Makes the draft's K and V of a committed token from the target's hidden states."""

    head_dim, v_scale = CHANNELS, None

    def __init__(self, models: ToyModels, attention: CountingAttention) -> None:
        self._models, self.attn, self._heads = models, attention.layers[0], attention.heads
        self.num_kv_heads = attention.heads.count

    @as_pure_kernel
    def kv_proj_only(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        marks = marks_of(context_key(self._models, unpacked(-hidden)), self._models.dtype)
        return self._heads.spread(marks).clone(), self._heads.spread(marks)

    def apply_k_norm(self, k: Tensor) -> Tensor:
        return k

    @as_pure_kernel
    def apply_k_rope(self, positions: Tensor, k: Tensor) -> Tensor:
        return k + self._heads.spread(marks_of(positions, k.dtype))


class Selector(Fake):
    """SGLang's own, scoring as a Markov head does. It is no module, which a loader would fill."""

    def __init__(self, models: ToyModels) -> None:
        own = _SELECTOR(
            hidden_size=1, vocab_size=VOCAB_SIZE, state_rank=VOCAB_SIZE, top_k=SELECTOR_CANDIDATES
        )
        own.predecessor_codebook.data.copy_(models.markov_bias())
        own.successor_codebook.data.copy_(torch.eye(VOCAB_SIZE))
        replace_on(
            own.hidden_projection, forward=lambda hidden: torch.ones_like(hidden[..., :VOCAB_SIZE])
        )
        self.top_k, self.build_lattice = own.top_k, own.build_lattice
        self.greedy = torch.zeros(MAX_BATCH_SIZE, dtype=torch.bool)  # as it was last told

    def sample_path(self, *, greedy_mask: Tensor, **others: Tensor) -> Any:
        self.greedy[: len(greedy_mask)] = greedy_mask
        return _WALK(greedy_mask=greedy_mask, **others)  # What its own method calls on a GPU.


class DFlashToy(ToyModel):
    lilicorr = fc_tp_columns = None
    shift_label = False
    ring: Any = None  # the worker's, which the driver sets
    supports_fused_context_kv = False  # That kernel is the real model's norm and rotary embedding.

    def __init__(self, toys: Toys, config: Any, **_: object) -> None:
        super().__init__(toys, config, 1, like_target=False)
        case, projection = toys.case, ContextProjection(toys.models, self.attention)
        self.layers = [Stub(self_attn=projection)]
        self.target_hidden_width = toys.models.captured * HIDDEN_SIZE
        self._width = case.draft_tokens - case.from_anchor
        # For each row of a block, where each anchor habitually leads just before that row's draft.
        walks = toys.models.habitual_tokens(case.steps).to(self.lm_head.weight.device)
        self._guesses = walks[[max(0, row + case.from_anchor - 1) for row in range(self._width)]]
        self.candidate_selector = Selector(toys.models) if case.selector else None

    def compute_candidates(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        best = hidden[:, :VOCAB_SIZE].topk(SELECTOR_CANDIDATES)
        return best.indices, best.values.float()

    def prune_to_ctx_kv_injection(self) -> None:
        """A prefill server keeps only the weights that make the context's keys."""

    def set_block_size(self, block_size: int) -> None:
        pass

    def project_target_hidden(self, hidden: Tensor) -> Tensor:
        """Negates, and `kv_proj_only` does again, so that leaving either out shows."""
        self._read_the_weights()
        return -hidden

    def prepare_context_hidden_for_kv(self, layer: object, hidden: Tensor) -> Tensor:
        return hidden

    def forward(
        self,
        input_ids: Tensor,
        positions: Tensor,
        forward_batch: Any,
        input_embeds: Tensor | None = None,
    ) -> Any:
        note_model_call(forward_batch.forward_mode.name)
        self._read_the_weights()
        tokens = self._unembedded(input_ids) if input_embeds is None else input_embeds[:, 0]
        keys, tokens, positions, *_ = self._before_attention(tokens, positions, None)
        means = self.attention(keys, forward_batch)
        lengths = forward_batch.seq_lens
        if self.ring:  # It starts after a cached prefix.
            lengths = self.ring.relative_seq_lens(forward_batch.req_pool_indices, lengths)
        output = self._block_output(means, tokens, positions, lengths)
        return LogitsProcessorOutput(next_token_logits=None, hidden_states=output)

    def _unembedded(self, input_ids: Tensor) -> Tensor:
        """It has no embedding of its own, and so learns nothing from ids alone."""
        return 0 * input_ids

    def _key(self, tokens: Tensor, positions: Tensor, hidden: Hidden) -> Tensor:
        return self._models.draft_key(tokens, positions, hidden)

    @as_pure_kernel
    def _block_output(
        self, means: list[Tensor], tokens: Tensor, positions: Tensor, context_lens: Tensor
    ) -> Tensor:
        """With a window, the context is shorter than the positions say."""
        rows = torch.arange(len(tokens), device=tokens.device)
        column, context = rows % self._width, context_lens.long()[rows // self._width]
        seen = self.attention.seen(means, context + column, context + self._width)
        self._toys.log.write(self._number, tokens, positions, 0 * seen, 0 * seen, seen)
        guesses = self._guesses[column, tokens[rows - column]]
        return packed(self._models.draft_logits(guesses, positions, seen), (seen, seen))


class DSparkToy(DFlashToy):
    """Its Markov head, and the writing of its context's keys, are those of SGLang's own model."""

    supports_pre_gather_target_hidden_projection = False

    def __init__(self, toys: Toys, config: Any, **_: object) -> None:
        super().__init__(toys, config)
        self.sample_from_anchor, self.gamma = toys.case.from_anchor, toys.case.steps
        confident = toys.case.ragged and "online_estimator" not in toys.case.switches
        self.confidence_head = _CONFIDENCE(hidden_size=1, markov_rank=1) if confident else None
        self.markov_head = _MARKOV(vocab_size=VOCAB_SIZE, markov_rank=VOCAB_SIZE)

    def attach_shared_modules(self, *, embed_tokens: Any, lm_head: Any) -> None:
        """Also sets the head's weights, which the loader has filled with noise by now."""
        self.embed_tokens, self.lm_head = embed_tokens, lm_head
        self.markov_head.markov_w1.weight.data.copy_(torch.eye(VOCAB_SIZE))
        self.markov_head.markov_w2.weight.data.copy_(self._models.markov_bias().T)

    def _unembedded(self, input_ids: Tensor) -> Tensor:
        return input_ids

    def forward_embed(self, input_ids: Tensor) -> Tensor:
        embedded: Tensor = self.embed_tokens(input_ids)
        return embedded

    def compute_base_logits(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        head = self.lm_head
        own = hidden.to(head.weight) @ head.weight.T
        return head.tp_group.all_gather(own)[:, :VOCAB_SIZE] if head.tp_size > 1 else own, hidden

    def compute_confidence(self, *, draft_tokens: Tensor, **_: Tensor) -> tuple[Tensor, Tensor]:
        """From 0.3 to 0.93, by the token, so that the requests' lengths differ."""
        confidence = 0.3 + 0.09 * (draft_tokens % 8).float()
        return confidence, confidence.logit()

    def write_target_hidden_kv(self, **arguments: object) -> None:
        unfused = Stub(
            layers=self.layers,
            project_target_hidden=self.project_target_hidden,
            **{fused.attribute: lambda *pool: None for fused in _FUSED_WRITES},
        )
        _WRITE_CONTEXT(unfused, **arguments)
