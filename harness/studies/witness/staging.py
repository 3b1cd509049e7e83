"""Picks the model, the server's flags and the requests with which a server meets a case."""

import random
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case
from specdiff.cases.features.asks import ASKS, likeliest_token
from specdiff.cases.known import Answer
from specdiff.cases.model_classes import LLAMA, VOCAB_SIZE, Config, ModelClass, class_for
from specdiff.cases.simplify import reset
from specdiff.cases.where import Where
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.reference.modes import Mode

REQUESTS, NEW_TOKENS, RUNNING = 96, 48, 8
LONGEST_PROMPT = 2048  # Each is scored by a dense model on the CPU.
_MODES = (
    *(Mode.EXTEND, Mode.DECODE, Mode.MIXED, Mode.LOOP),
    *(Mode.DRAFT_DECODE, Mode.TARGET_VERIFY, Mode.DRAFT_EXTEND_V2),
)
_BEYOND = {
    "dp_attention=1": "DP attention needs two GPUs",
    "switches>0": "a witness's server takes no switches",
    "bidirectional=1": "an encoder emits no tokens, and specdiff writes no block draft",
    **{
        f"algorithm={name}": f"specdiff writes no {name} draft"
        for name in ALGORITHMS
        if name not in ("eagle", "standalone", "ngram")
    },
    "kv_capacity>0": "a server cuts only far longer prefixes into chunks",
    "swa_target=1": "specdiff's drafts have their target's layers",
    "sparse=1": "specdiff writes no sparse model",
    "state!=none,state!=gdn": "of the hybrids, specdiff writes only Qwen3-Next",
    "temperature_len>0": "`transformers` has no Grok to score the tokens with",
    "unequal_heads=1,mla=0": "specdiff writes no model with unequal heads",
    **{
        f"{name}=1": f"a witness's requests do not ask for {name}"
        for name in ASKS
        if name not in ("sampling", "hidden_states")
    },
}


class Unstaged(Exception):
    """No server can be set up for the case."""

    def __init__(self, answer: Answer, reason: str) -> None:
        super().__init__(reason)
        self.answer = answer


@dataclass(frozen=True)
class Staging:
    backend: str
    setting: Case  # its requests only say how long the prompts must be, and what they ask for
    model: ModelClass

    @property
    def target(self) -> Config:
        return self.model.config(self.setting)

    @property
    def draft(self) -> Config | None:
        if not (self.setting.topk and ALGORITHMS[self.setting.algorithm].toy_draft):
            return None
        # A standalone draft has no state of its own, and SGLang takes a DeepSeek for an MTP head.
        if not (self.setting.recurrent or self.setting.mla):
            return self.target
        return LLAMA.config(reset(self.setting, "q_heads", "kv_heads", "head_dim"))

    def arguments(self, folder: Path) -> list[str]:
        """The server's command line, for models in `folder`."""
        case, backend = self.setting, find_backend(self.backend)
        prefill, decode = backend.phases or (backend, None)
        room = max(case.context_len, 2 * case.page_size)
        flags = {
            "model_path": folder / "target",
            "attention_backend": prefill.name,
            "decode_attention_backend": decode and decode.name,
            "dtype": case.dtype,
            "kv_cache_dtype": case.fp8 and case.kv_dtype,
            "page_size": case.page_size,
            "speculative_draft_model_path": bool(self.draft) and folder / "draft",
            **(ALGORITHMS[case.algorithm].server_flags(case) if case.topk else {}),
            "speculative_adaptive": case.adaptive,
            "speculative_use_rejection_sampling": case.rejection,
            "enable_mixed_chunk": case.mixed_chunk,
            "chunked_prefill_size": case.prefill_chunk,
            "enable_return_hidden_states": "hidden_states" in case.asks,
            "disable_hybrid_swa_memory": self.model is not LLAMA and not case.swa_pool,
            "disable_overlap_schedule": not case.overlap,
            "disable_decode_cuda_graph": case.execution == "eager",
            "cuda_graph_bs_decode": case.execution == "graph" and RUNNING,
            "disable_prefill_cuda_graph": not case.prefill_graph,
            # So that it starts soon, beside others.
            "max_running_requests": RUNNING,
            # An SWA pool's slots differ from the full pool's only once some have been reused.
            "max_total_tokens": (1 if case.swa_pool else 4) * RUNNING * room,
            "max_mamba_cache_size": case.recurrent and 8 * RUNNING,
            "mem_fraction_static": 0.7,
            "skip_tokenizer_init": True,
            "grammar_backend": "none",
            "sampling_backend": "pytorch",
        }
        return as_arguments(flags)

    def launch_command(self, folder: Path) -> str:
        return shlex.join(["python3", "-m", "sglang.launch_server", *self.arguments(folder)])

    def requests(self) -> list[dict[str, object]]:
        """Every third starts as an earlier one does. They end at different steps."""
        draw, asks = random.Random(0), self.setting.asks
        choosing = likeliest_token(asks)
        prompts: list[list[int]] = []
        for index in range(REQUESTS):
            start = prompts[index - 2 * RUNNING] if index > 2 * RUNNING and index % 3 == 0 else []
            tokens = start + draw.choices(range(1, VOCAB_SIZE), k=longest_prompt(self.setting))
            prompts.append(tokens[: draw.randint(2, longest_prompt(self.setting))])
        return [
            {
                "input_ids": prompt,
                "sampling_params": choosing
                | {"max_new_tokens": draw.randint(NEW_TOKENS // 2, NEW_TOKENS), "ignore_eos": True},
                "return_hidden_states": "hidden_states" in asks,
            }
            for prompt in prompts
        ]


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    """A command line. It leaves out what is off, empty or 0."""
    pairs = ((f"--{name.replace('_', '-')}", value) for name, value in flags.items() if value)
    return [str(word) for pair in pairs for word in pair if word is not True]


def stage(backend: str, case: Case) -> Staging:
    """Raises Unstaged."""
    if not case.mla and case.value_dim > case.head_dim:
        raise Unstaged("no model reaches it", "none of SGLang's has a V wider than its K")
    if reason := _beyond_a_witness(backend, case):
        raise Unstaged("not seen", f"no server was started: {reason}")
    if not (model := class_for(case)):
        raise Unstaged("no model reaches it", "no class that specdiff knows has all of its layers")
    mixed = case.mixed_chunk or case.mode == Mode.MIXED
    # EAGLE's worker also runs a standalone draft, which can be of any class.
    needs_eagle = case.adaptive or case.asks or mixed
    standalone = case.algorithm == "eagle" and case.topk and not needs_eagle
    if case.algorithm == "eagle" and case.topk and needs_eagle and model is not LLAMA:
        raise Unstaged(
            "not seen", "no server was started: specdiff has an EAGLE draft only for Llama"
        )
    # With its default tiers, adaptive speculation starts only at an odd depth.
    deeper = case.adaptive and case.steps % 2 == 0
    setting = case.replace(
        steps=case.steps + deeper,
        draft_tokens=case.draft_tokens + deeper,
        algorithm="standalone" if standalone else case.algorithm,
        sinks=model.sinks,
        overlap=case.overlap or not case.is_history,
        mixed_chunk=mixed,
        prefill_chunk=case.prefill_chunk or max(16, case.page_size) * mixed,
        context_len=max(256, 1 << (longest_prompt(case) + 2 * NEW_TOKENS).bit_length()),
    )
    return Staging(backend, setting, model)


def _beyond_a_witness(backend: str, case: Case) -> str | None:
    if find_backend(backend).driver != SGLANG_DRIVER:
        return f"{backend} is a bare kernel"
    if case.has_real_models:
        return "a witness does not serve the families of `--mode model`"
    if case.mode not in _MODES:
        return f"a witness's requests lead to no {case.mode} pass"
    if case.mla and case.mode.record.on_draft:
        return "specdiff writes no draft with MLA"
    if longest_prompt(case) > LONGEST_PROMPT:
        return f"its prompts would be over the limit of {LONGEST_PROMPT} tokens"
    reasons = (reason for where, reason in _BEYOND.items() if Where.parse(where).matches(case))
    return next(reasons, None)


def longest_prompt(case: Case) -> int:
    """Well past the case's own requests, its window and its chunk."""
    reach = max(case.window, case.chunk, *(r.prefix + r.extend for r in case.requests))
    return reach + max(24, case.page_size)
