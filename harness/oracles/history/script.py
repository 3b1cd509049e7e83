"""A history's toy models, and its requests' prompts and settings, derived from its seed."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.algorithms.eagle import EAGLE
from specdiff.cases.case import Case
from specdiff.cases.choices import Chooser, SeededChooser
from specdiff.cases.features.blocks import draft_layer_window
from specdiff.harness.oracles.history.requests import Requests
from specdiff.reference.choosing import Choosing
from specdiff.reference.generation import Generation
from specdiff.reference.masks import Reach
from specdiff.reference.toy_index import Selection
from specdiff.reference.toy_models import VOCAB_SIZE, ToyModels

# No sum of these is a multiple of a logit's last bit, so they bring about no ties.
ADDITIVE, REPETITION = (0.83, 1.57, 1.93, -1.31), (1.87, 1.97, 0.53)


class Script(Requests):
    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self.models = _toy_models(case)
        self.generations: list[Generation] = []
        for index, request in enumerate(case.requests):
            chooser = SeededChooser(case.seed, index)
            own = self._text(request.prefix, chooser)
            shared = self.prompts[0][: request.shared] if index else []
            self.prompts.append(shared + own[len(shared) :])
            choosing = self._choosing(request.asks, chooser)
            self.generations.append(Generation(self.models, self.prompts[index], choosing))
            stop_len = 2 if "stop_text" in request.asks else 1
            self.stops.append(self.output(index, request.stop)[-stop_len:])
            if "min_tokens" in request.asks:  # It then has to go on past that place.
                held = replace(choosing, min_tokens=request.stop, stop_token=self.stops[index][-1])
                self.generations[index] = Generation(self.models, self.prompts[index], held)
                self.stops[index] = [held.stop_token]
            self.choosings.append(self.generations[index].choosing)

    def output(self, index: int, length: int) -> list[int]:
        """A request's first tokens, without speculation and without stopping."""
        prompt = len(self.prompts[index])
        return self.generations[index].tokens(prompt + length)[prompt:]

    def _text(self, length: int, chooser: Chooser) -> list[int]:
        text = [chooser.integer(0, VOCAB_SIZE - 1) for _ in range(length)]
        if self.models.habitual:
            following = self.models.habitual_tokens(1)[1].tolist()
            for at in range(1, length):
                if not chooser.chance(2 * self.models.fork_percent):
                    text[at] = following[text[at - 1]]
        return text

    def _choosing(self, asks: Sequence[str], chooser: Chooser) -> Choosing:
        """Makes every draw whatever is asked, so that shrinking one ask leaves the others."""
        usual = self.models.habitual_tokens(1)[1].tolist() if asks else [0]
        biased = sorted({chooser.pick(usual) for _ in range(3)})
        drawn = {
            "frequency": chooser.pick(ADDITIVE),
            "presence": chooser.pick(ADDITIVE),
            "repetition": chooser.pick(REPETITION),
            "grammar": chooser.integer(0, 9999),
            "bias": tuple((token, chooser.pick((-2.71, 2.71))) for token in biased),
        }
        return Choosing(**{ask: drawn[ask] for ask in asks if ask in drawn})  # type: ignore[arg-type]


def _toy_models(case: Case) -> ToyModels:
    algorithm, reach = ALGORITHMS[case.algorithm], Reach(case.window, case.chunk)
    target = (reach, Reach()) if case.full_layers else (reach,)
    both_ways = algorithm.drafts_blocks and not case.causal_block
    own = (Reach(draft_layer_window(case), bidirectional=both_ways),)
    if case.index_topk:
        target = (Selection(count=case.index_topk),)
        own = own if algorithm.drafts_blocks else target
    unforeseen = reach.local or case.asks or case.recurrent or case.index_topk or case.stages > 1
    return ToyModels(
        case.seed,
        getattr(torch, case.dtype),
        habitual=bool(algorithm is not EAGLE or unforeseen),
        target_layers=target if case.full_layers else target * case.stages,
        draft_layers=target if case.local_draft or algorithm.shares_layers else own,
        captured=algorithm.captured,
        token_map=case.token_map,
        long_runs=case.long_runs,
        recurrent=case.recurrent,
        index_share=case.index_share,
        sure_draft=case.rejection,
    )
