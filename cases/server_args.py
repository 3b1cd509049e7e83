"""Turns a pasted `launch_server` command line into conditions for the generator."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from string import Template

from specdiff.cases.errors import UsageError
from specdiff.cases.features import Features
from specdiff.cases.models import ModelConfig, load_model_config, model_at, preset_named
from specdiff.cases.where import Where
from specdiff.reference.modes import SPECULATIVE_MODES, Mode

_ALIASES = {
    "model": "model-path",
    "tp": "tp-size",
    "tensor-parallel-size": "tp-size",
    "speculative-algo": "speculative-algorithm",
}
_NUMBERS = {
    "speculative-eagle-topk": "topk",
    "speculative-num-steps": "steps",
    "speculative-num-draft-tokens": "draft_tokens",
}
_TREE_ALGORITHMS = {
    "EAGLE": "eagle",
    "EAGLE3": "eagle3",
    "NEXTN": "eagle",
    "STANDALONE": "standalone",
}
_TRTLLM_PAGE_SIZES, _TRTLLM_DEFAULT_PAGE_SIZE = (16, 32, 64, 128), 64


@dataclass(frozen=True)
class Deployment:
    where: Where
    backends: tuple[str, ...] = ()
    modes: tuple[Mode, ...] = ()
    algorithm: str = ""  # in its histories; the single passes of all that it can be are EAGLE's


class _Flags:
    """A command line's `--flags`. A value is parsed only when it is asked for."""

    def __init__(self, command: str) -> None:
        try:
            words = shlex.split(re.sub(r"\\[ \t]*\r?\n|\\\s+(?=--)", " ", command), comments=True)
        except ValueError as error:
            raise UsageError(f"cannot read --server-args: {error}; check its quotes") from error
        self._values: dict[str, str] = {}
        self._variables: dict[str, str] = {}
        for word, following in zip(words, [*words[1:], "--"], strict=False):
            name, equals, value = word.partition("=")
            if word.startswith("--"):
                name = name[2:].replace("_", "-")
                separate = "" if following.startswith("--") else following
                self._values[_ALIASES.get(name, name)] = value if equals else separate
            elif equals:
                self._variables[name] = value.rstrip(";")
        if not self._values:
            raise UsageError("--server-args has no --flags; paste the whole command, in quotes")

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def text(self, name: str) -> str:
        return Template(self._values.get(name, "")).safe_substitute(self._variables).rstrip(";")

    def enables(self, variable: str) -> bool:
        return self._variables.get(variable, "").lower() in ("1", "true")

    def number(self, name: str) -> int | None:
        if name not in self:
            return None
        if not re.fullmatch(r"[1-9]\d{0,9}", value := self.text(name)):
            raise UsageError(f"--server-args has --{name} {value!r}; write the number out")
        return int(value)


def read_deployment(command: str | None, preset: str | None, config: Path | None) -> Deployment:
    if preset and config:
        raise UsageError("--model and --model-config both describe the model; give one")
    model = load_model_config(config) if config else preset_named(preset) if preset else None
    if command is None:
        return Deployment(_where(model.features(1) if model else {}))
    flags = _Flags(command)
    backends = _backends(flags)
    modes, speculation = _speculation(flags)
    features = _model(flags, model or model_at(flags.text("model-path"))) | speculation
    page_size = flags.number("page-size") or 1
    if "trtllm_mha" in "".join(backends) and page_size not in _TRTLLM_PAGE_SIZES:
        page_size = _TRTLLM_DEFAULT_PAGE_SIZE
    features["page_size"] = page_size
    if context_len := flags.number("context-length"):
        features["context_len"] = context_len
    if not flags.enables("SGLANG_ENABLE_OVERLAP_PLAN_STREAM"):
        features["late_tree"] = 0
    if "disable-cuda-graph" in flags:
        features["execution"] = "eager"
    algorithm = _TREE_ALGORITHMS.get(flags.text("speculative-algorithm").upper(), "")
    if algorithm == "eagle" and "enable-multi-layer-eagle" in flags:
        algorithm = "multi_layer"
    return Deployment(_where(features), backends, modes, algorithm)


def _where(features: Features) -> Where:
    return Where.parse(",".join(f"{field}={value}" for field, value in features.items()))


def _backends(flags: _Flags) -> tuple[str, ...]:
    phases = [
        flags.text(f"{phase}-attention-backend") or flags.text("attention-backend")
        for phase in ("prefill", "decode")
    ]
    if flags.text("speculative-attention-mode") == "decode":
        phases[0] = ""  # A hybrid would verify with its prefill backend.
    served = "+".join(dict.fromkeys(filter(None, phases)))
    draft = flags.text("speculative-draft-attention-backend")
    return tuple(dict.fromkeys(filter(None, (served, draft))))


def _model(flags: _Flags, model: ModelConfig | None) -> Features:
    features = model.features(flags.number("tp-size") or 1) if model else {}
    if "disable-hybrid-swa-memory" in flags:
        features["swa_pool"] = 0
    if flags.text("dtype") not in ("", "auto"):
        features["dtype"] = flags.text("dtype")
    kv_dtype = flags.text("kv-cache-dtype")
    features["kv_dtype"] = "auto" if kv_dtype in ("", "bf16", "bfloat16") else kv_dtype
    return features


def _speculation(flags: _Flags) -> tuple[tuple[Mode, ...], Features]:
    algorithm = flags.text("speculative-algorithm").upper()
    mixed = (Mode.MIXED,) if "enable-mixed-chunk" in flags else ()
    if not algorithm:
        return (Mode.EXTEND, Mode.DECODE, *mixed), {"topk": 0}
    if algorithm not in _TREE_ALGORITHMS:
        raise UsageError(
            f"{algorithm} drafting is not covered by --server-args, only"
            f" {', '.join(_TREE_ALGORITHMS)}; describe it with --where algorithm=NAME instead"
        )
    features: Features = {f: n for flag, f in _NUMBERS.items() if (n := flags.number(flag))}
    if features.get("topk") == 1:
        features.pop("draft_tokens", None)  # The server sets it to steps + 1.
    return (*sorted(SPECULATIVE_MODES), Mode.EXTEND, *mixed), features | {"algorithm": "eagle"}
