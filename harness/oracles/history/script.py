"""A loop case's prompts and stop tokens, derived from its seed."""

import pkgutil

import torch

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.choices import SeededChooser
from specdiff.reference.generation import Generation
from specdiff.reference.toy_models import VOCAB_SIZE, ToyModels


class Script:
    def __init__(self, case: Case) -> None:
        self.case = case
        toy_models = pkgutil.resolve_name(ALGORITHMS[case.algorithm].toy_models)
        self.models: ToyModels = toy_models(case.seed, getattr(torch, case.dtype))
        self.prompts: list[list[int]] = []
        for index, request in enumerate(case.requests):
            chooser = SeededChooser(case.seed, index)
            own = [chooser.integer(0, VOCAB_SIZE - 1) for _ in range(request.prefix)]
            shared = self.prompts[0][: request.shared] if index else []
            self.prompts.append(shared + own[len(shared) :])
        self.generations = [Generation(self.models, prompt) for prompt in self.prompts]

    def output(self, index: int, length: int) -> list[int]:
        """A request's first tokens, without speculation and without stopping."""
        prompt = len(self.prompts[index])
        return self.generations[index].tokens(prompt + length)[prompt:]

    def stop_token(self, index: int) -> int | None:
        stop = self.case.requests[index].stop
        return self.output(index, stop)[-1] if stop else None
