"""A seeded Llama and its EAGLE draft, as files that a real server loads.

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
        self._half.config.save_pretrained(target)
        save_file(dict(self._half.state_dict()), target / "model.safetensors")
        _save_eagle_draft(self._half, draft)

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


def _save_eagle_draft(llama: Any, folder: Path) -> None:
    """Writes a draft that has the Llama's first layer."""
    weights, size = llama.state_dict(), llama.config.hidden_size
    first_layer = {
        name.removeprefix("model."): weight
        for name, weight in weights.items()
        if ".layers.0." in name and "input_layernorm" not in name
    }
    # The draft's input is its token's embedding: `fc` drops the target's hidden state.
    own = {
        "embed_tokens.weight": weights["model.embed_tokens.weight"],
        "fc.weight": torch.eye(size, 2 * size, dtype=llama.dtype),
        "fc.bias": torch.zeros(size, dtype=llama.dtype),
    }
    config = copy.deepcopy(llama.config)
    config.architectures, config.num_hidden_layers = ["LlamaForCausalLMEagle"], 1
    config.dtype = llama.dtype
    config.save_pretrained(folder)
    save_file(first_layer | own, folder / "model.safetensors")
