"""A checkpoint's logprobs by `transformers`, in float32 on the CPU."""

import re
from typing import Any

import torch
import transformers
from torch import Tensor

_OF_THE_TEXT_MODEL = re.compile(r"^(model\.)?language_model\.(model\.)?")


class LacksTensors(Exception):
    """The checkpoint lacks tensors that the class has."""


def load(name: str, config: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    kind = getattr(transformers, name)
    own = {key: value for key, value in config.items() if key not in ("dtype", "torch_dtype")}
    model, report = kind.from_pretrained(
        None,
        config=kind.config_class.from_dict(own),
        state_dict={
            _OF_THE_TEXT_MODEL.sub("model.", name): tensor.cpu() for name, tensor in tensors.items()
        },
        dtype=torch.float32,
        attn_implementation="eager",
        output_loading_info=True,
    )
    if missing := sorted(report["missing_keys"]):
        raise LacksTensors(missing[0])
    return model.eval()


def logprobs(model: Any, text: list[int]) -> list[list[float]]:
    logits = model(torch.tensor([text]), use_cache=False).logits[0]
    return logits.float().log_softmax(-1).tolist()  # type: ignore[no-any-return]
