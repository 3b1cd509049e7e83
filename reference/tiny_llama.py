"""A seeded Llama and its EAGLE draft, as checkpoints that a real server loads.

The next token depends mostly on the last one, and in part on attention. The draft knows only the
first part, so some of its tokens are accepted and some are not.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

VOCAB_SIZE, HIDDEN_SIZE, CONTEXT_LEN = 128, 256, 256
# Sharp scores, so that single keys matter.
_GAINS = {"q_proj": 2.0, "k_proj": 2.0, "o_proj": 0.3, "down_proj": 0.1}
# A served logit may be off by this many times plain torch's own error in float16.
TIE_FACTOR = 4


class TinyLlama:
    def __init__(self, seed: int) -> None:
        config = LlamaConfig(
            architectures=["LlamaForCausalLM"],
            vocab_size=VOCAB_SIZE,
            hidden_size=HIDDEN_SIZE,
            intermediate_size=HIDDEN_SIZE,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            max_position_embeddings=CONTEXT_LEN,
            eos_token_id=None,
            dtype="float16",
        )
        self._half: Any = LlamaForCausalLM(config).requires_grad_(False)
        rotary = self._half.model.rotary_emb
        frequencies = rotary.inv_freq
        self._half.half()
        rotary.inv_freq = frequencies  # A server keeps them in float32.
        random = torch.Generator().manual_seed(seed)
        for name, weight in self._half.named_parameters():
            if weight.dim() == 2:
                layer = name.split(".")[-2]
                gain = 1 if layer == "embed_tokens" else _GAINS.get(layer, 1) * HIDDEN_SIZE**-0.5
                weight.copy_(torch.randn(weight.shape, generator=random) * gain)
        self._exact = copy.deepcopy(self._half).double()

    def save(self, target: Path, draft: Path) -> None:
        weights = self._half.state_dict()
        first_layer = {
            name.removeprefix("model."): weight
            for name, weight in weights.items()
            if ".layers.0." in name and "input_layernorm" not in name
        }
        # The draft's input is its token's embedding: `fc` drops the target's hidden state.
        own = {
            "embed_tokens.weight": weights["model.embed_tokens.weight"],
            "fc.weight": torch.eye(HIDDEN_SIZE, 2 * HIDDEN_SIZE, dtype=torch.float16),
            "fc.bias": torch.zeros(HIDDEN_SIZE, dtype=torch.float16),
        }
        drafting = copy.deepcopy(self._half.config)
        drafting.architectures, drafting.num_hidden_layers = ["LlamaForCausalLMEagle"], 1
        for folder, config, tensors in (
            (target, self._half.config, weights),
            (draft, drafting, first_layer | own),
        ):
            config.save_pretrained(folder)
            save_file(dict(tensors), folder / "model.safetensors")

    def logits(self, tokens: list[int]) -> Tensor:
        """The exact logits, as [tokens, vocabulary] in float64."""
        logits: Tensor = self._exact(torch.tensor([tokens])).logits[0]
        return logits

    def departures(self, prompt: list[int], output: list[int]) -> list[int]:
        """The places in `output` whose token is not the greedy one, near-ties aside."""
        tokens, judged = prompt + output[:-1], slice(len(prompt) - 1, None)
        exact = self.logits(tokens)[judged]
        plain = self._half(torch.tensor([tokens])).logits[0, judged]
        behind = exact.amax(1) - exact[range(len(output)), output]
        allowed = TIE_FACTOR * (plain - exact).abs().max()
        return [place for place, gap in enumerate(behind) if gap > allowed]
