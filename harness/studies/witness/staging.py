"""Picks the models, the server's flags and the requests with which a server meets a case."""

import json
import random
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from specdiff.cases.algorithms import ALGORITHMS
from specdiff.cases.case import Case, Request
from specdiff.cases.features import flags_of, variables_of
from specdiff.cases.features.asks import ASKS
from specdiff.cases.features.eagle import adaptive_settings
from specdiff.cases.features.graphs import decode_graph_sizes, prefill_graph_flags
from specdiff.cases.features.states import checkpoint_flags
from specdiff.cases.known import Answer
from specdiff.cases.models.configs import as_toys, draft_config, target_config
from specdiff.cases.models.for_toys import kinds_of_layer, pairs_for
from specdiff.cases.models.records import DEFAULT, DRAFTS, TARGETS, Config
from specdiff.cases.models.tiny import MASK_TOKEN, VOCAB_SIZE, WINNERS, text_of
from specdiff.cases.where import Where
from specdiff.harness.backends.record import SGLANG_DRIVER
from specdiff.harness.backends.registry import find_backend
from specdiff.reference.modes import Mode

REQUESTS, LATER_TURNS, NEW_TOKENS, RUNNING = 72, 24, 48, 8
LONGEST_PROMPT = 2048
NGRAM_NODES = 12  # With fewer, the longest match fills its tree, which then has no branch.
_MODES = (
    *(Mode.EXTEND, Mode.DECODE, Mode.MIXED, Mode.LOOP, Mode.MODEL),
    *(Mode.DRAFT_DECODE, Mode.TARGET_VERIFY, Mode.DRAFT_EXTEND_V2),
)
_BEYOND = {
    "dp_attention=1": "DP attention needs two GPUs",
    **dict.fromkeys(("tp>1", "pp>1", "disaggregated=1"), "it needs several GPUs"),
    "bidirectional=1": "a witness has bidirectional layers only in a history's block draft",
    "kv_capacity>0": "a server cuts only far longer prefixes into chunks",
    "temperature_len>0": "specdiff has no record of Grok",
    "unequal_heads=1,mla=0": "a witness's models have equal heads",
    "sliding_draft=1": "a witness's block drafts have no window",
    "operations=1": "a witness only sends requests",
    "mrope=1": "a tiny model takes no images, and so has no M-RoPE",
    "token_map=1": "a witness's draft knows every token",
    **{
        f"{name}=1": f"a witness's requests do not ask for {name}"
        for name in ASKS
        if name not in ("sampling", "hidden_states")
    },
}
# Steps a second by a verify's tokens. They fall so fast that a ragged verify leaves drafts out.
_SPEEDS = {tokens: 1000 / (2 * RUNNING + tokens) for tokens in range(1, 1025)}
_LORA = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["o_proj"]}


class Unstaged(Exception):
    """No server can be set up for the case."""

    def __init__(self, answer: Answer, reason: str) -> None:
        super().__init__(reason)
        self.answer = answer


@dataclass(frozen=True)
class Staging:
    backend: str
    setting: Case  # its requests only say how long the prompts must be, and what they ask for
    pair: Case  # of `model` mode: the classes and their configs
    drafts_itself: bool = False  # the target is its own draft, which then hardly ever errs

    @property
    def target(self) -> Config:
        return target_config(self.pair)

    @property
    def draft(self) -> Config | None:
        if not self.setting.topk or self.pair.algorithm == "ngram":
            return None
        return self.target if self.drafts_itself else draft_config(self.pair) or self.target

    @property
    def models(self) -> str:
        return self.pair.model + (
            f" with {self.pair.draft}" if self.draft and not self.drafts_itself else ""
        )

    @property
    def variables(self) -> dict[str, str]:
        records = TARGETS[self.pair.model].variables | DRAFTS[self.pair.draft].variables
        own = records | variables_of(self.setting)
        return {name: str(int(v) if isinstance(v, bool) else v) for name, v in own.items()}

    def files(self) -> dict[str, object]:
        """The JSON files that the server needs beside the weights, by their paths."""
        case = self.setting
        table = {"sample_batch_tokens": [*_SPEEDS], "sample_steps_per_sec": [*_SPEEDS.values()]}
        files = {
            "target/config.json": self.target,
            "draft/config.json": not self.drafts_itself and self.draft,
            "lora/adapter_config.json": case.algorithm == "uno" and _LORA,
            "adaptive.json": case.adaptive and adaptive_settings(case),
            "speeds.json": case.ragged and table | {"max_batch_tokens": len(_SPEEDS)},
        }
        return {path: content for path, content in files.items() if content}

    def arguments(self, folder: Path) -> list[str]:
        """The server's command line, for models in `folder`."""
        case, target, draft = self.setting, TARGETS[self.pair.model], DRAFTS[self.pair.draft]
        room = max(case.context_len, 2 * case.page_size)
        flags: dict[str, object] = {
            "model_path": folder / "target",
            "load_format": target.tensors.names is None and "sharded_state",
            **self._backend_flags(),
            "dtype": case.dtype,
            "kv_cache_dtype": case.fp8 and case.kv_dtype,
            "page_size": case.page_size,
            "context_length": case.context_len,
            "enable_return_hidden_states": "hidden_states" in case.asks,
            "disable_hybrid_swa_memory": bool(case.window or case.chunk),
            "disable_overlap_schedule": True,
            "disable_decode_cuda_graph": case.execution == "eager",
            "cuda_graph_bs_decode": case.execution == "graph" and decode_graph_sizes(case),
            "disable_prefill_cuda_graph": True,
            **(prefill_graph_flags(case) if case.prefill_graph else {}),
            **(checkpoint_flags(case) if case.recurrent else {}),
            # So that it starts soon, beside others.
            "max_running_requests": RUNNING,
            # An SWA pool's slots differ from the full pool's only once some have been reused.
            "max_total_tokens": max(
                (1 if case.swa_pool or case.hicache else 4) * RUNNING * room, target.least_pool
            ),
            "max_mamba_cache_size": case.recurrent and 4 * REQUESTS,
            "mem_fraction_static": 0.9,
            "skip_tokenizer_init": True,
            "grammar_backend": "none",
            "sampling_backend": "pytorch",
        }
        flags |= self._draft_flags(folder) if case.topk else {}
        return as_arguments(flags | flags_of(case) | target.flags | draft.flags)

    def _backend_flags(self) -> dict[str, object]:
        if self.backend == DEFAULT:
            return {}
        backend = find_backend(self.backend)
        prefill, decode = backend.phases or (backend, None)
        flags = {
            "attention_backend": prefill.name,
            "decode_attention_backend": decode and decode.name,
        }
        own = self.draft and backend.draft_runs_on_fa3(self.setting)
        return flags | {"speculative_draft_attention_backend": own and "fa3"}

    def _draft_flags(self, folder: Path) -> dict[str, object]:
        case, own = self.setting, self.draft and not self.drafts_itself
        formats = [
            "auto" if record.tensors.names is not None else "sharded_state"
            for record in (TARGETS[self.pair.model], DRAFTS[self.pair.draft])
        ]
        return {
            **ALGORITHMS[case.algorithm].server_flags(case),
            "speculative_draft_model_path": self.draft and folder / ("draft" if own else "target"),
            "speculative_draft_load_format": own and formats[0] != formats[1] and formats[1],
            "uno_lora_path": case.algorithm == "uno" and folder / "lora",
            "speculative_adaptive": case.adaptive,
            "speculative_adaptive_config": case.adaptive and folder / "adaptive.json",
            "speculative_dspark_sps_table_path": case.ragged and folder / "speeds.json",
        }

    def launch_command(self, folder: Path) -> str:
        variables = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        words = ["python3", "-m", "sglang.launch_server", *self.arguments(folder)]
        return " ".join([*variables, shlex.join(words)])

    def turns(self) -> list[list[dict[str, object]]]:
        """Requests that end at different steps, and then some that go on from the first of them.

        Every third starts as an earlier one does. Only the later ones ask for logprobs, since that
        changes which code runs.
        """
        draw, longest = random.Random(0), longest_prompt(self.setting)
        prompts: list[list[int]] = []
        for index in range(REQUESTS):
            start = prompts[index - 2 * RUNNING] if index > 2 * RUNNING and index % 3 == 0 else []
            tokens = start + draw.choices(range(1, MASK_TOKEN), k=longest)
            prompts.append(tokens[: draw.randint(2, longest)])
        prompts += (draw.choices(range(1, MASK_TOKEN), k=2) for _ in range(LATER_TURNS))
        requests: list[dict[str, object]] = [
            {
                "input_ids": prompt,
                "sampling_params": sampling_params(self.setting)
                | {"max_new_tokens": draw.randint(NEW_TOKENS // 2, NEW_TOKENS)},
                "return_hidden_states": "hidden_states" in self.setting.asks,
            }
            for prompt in prompts
        ]
        rejected = ALGORITHMS[self.setting.algorithm].rejected_asks
        asking = {"return_logprob": True, "token_ids_logprob": WINNERS}
        later = [one | ({} if "logprobs" in rejected else asking) for one in requests[REQUESTS:]]
        return [requests[:REQUESTS], later]


def sampling_params(case: Case) -> dict[str, object]:
    """They leave no choice: the likeliest token always has more than that top_p."""
    choosing = {"top_p": 0.5 / VOCAB_SIZE} if "sampling" in case.asks else {"temperature": 0}
    return {**choosing, "max_new_tokens": NEW_TOKENS, "ignore_eos": True}


def as_arguments(flags: Mapping[str, object]) -> list[str]:
    """A command line. It leaves out what is off, empty or 0."""
    words = []
    for name, value in flags.items():
        values = value if isinstance(value, list) else [] if value is True else [value]
        texts = [json.dumps(one) if isinstance(one, dict) else str(one) for one in values]
        words += [f"--{name.replace('_', '-')}", *texts] if value else []
    return words


def stage(backend: str, case: Case, of_drafts: bool = False) -> Staging:
    """With `of_drafts`, the fault is one that only a good draft shows. Raises Unstaged."""
    if not case.mla and case.value_dim > case.head_dim:
        raise Unstaged("no model reaches it", "none of SGLang's has a V wider than its K")
    if reason := _beyond_a_witness(backend, case):
        raise Unstaged("not seen", f"no server was started: {reason}")
    for variant, drafts_itself in _with_each_draft(case, of_drafts):
        pairs = [case] if case.has_real_models else pairs_for(variant)
        if case.algorithm == "uno":  # SGLang loads no LoRA beside `--load-format sharded_state`.
            pairs = [pair for pair in pairs if TARGETS[pair.model].tensors.names is not None]
        if pair := next(iter(pairs), None):
            setting = _setting(as_toys(variant), pair)
            pair = pair.replace(page_size=setting.page_size, context_len=setting.context_len)
            # SGLang does not run every family on FA3.
            served_by = TARGETS[pair.model].backend if backend == "fa3" else backend
            return Staging(served_by, setting, pair, drafts_itself)
    layers = " and ".join(sorted(kinds_of_layer(case))) or "plain layers"
    if next(pairs_for(case.replace(topk=0)), None):
        reason = f"no family that specdiff knows has {layers} and a draft of {case.algorithm}"
        raise Unstaged("not seen", f"no server was started: {reason}")
    raise Unstaged("no model reaches it", "no class that specdiff knows has all of its layers")


def _with_each_draft(case: Case, of_drafts: bool) -> Iterator[tuple[Case, bool]]:
    """EAGLE's worker also runs a standalone draft, which can be of any class."""
    mixed = case.mixed_chunk or case.mode == Mode.MIXED
    needs_eagle = case.adaptive or case.asks or case.rejection or mixed or case.has_real_models
    may_stand_alone = case.algorithm in ("eagle", "standalone") and case.topk and not needs_eagle
    standalone = case.replace(algorithm="standalone")
    # A draft has no state of its own, and SGLang takes a DeepSeek for an MTP head.
    in_the_draft = of_drafts or case.mode.record.on_draft or case.local_draft
    if may_stand_alone and in_the_draft and not (case.recurrent or case.mla):
        yield standalone, True
    yield case, False
    if may_stand_alone:
        yield standalone, False


def _setting(case: Case, pair: Case) -> Case:
    """The case with the layers that its real target has besides, as a server for all requests."""
    layers, mixed = as_toys(pair), case.mixed_chunk or case.mode == Mode.MIXED
    own = {
        name: getattr(layers, name) for name in kinds_of_layer(layers) - {"swa_pool", layers.state}
    }
    longest, text = longest_prompt(case.replace(**own)), text_of(target_config(pair))
    may_overlap = Where.parse(TARGETS[pair.model].where).allows("overlap", 1)
    if case.algorithm == "ngram" and 2 < case.draft_tokens < NGRAM_NODES:
        own |= {"draft_tokens": NGRAM_NODES, "steps": NGRAM_NODES - 1}
    return case.replace(
        **own,
        dtype=pair.dtype,
        q_heads=text.get("num_attention_heads", case.q_heads),
        kv_heads=1 if layers.mla else text.get("num_key_value_heads", case.kv_heads),
        full_layers=layers.full_layers,
        swa_pool=not TARGETS[pair.model].flags.get("disable_hybrid_swa_memory", not case.swa_pool),
        requests=(Request(longest - _margin(case), asks=tuple(sorted(case.asks))),),
        earlier=(),
        max_running=RUNNING,
        overlap=may_overlap and (case.overlap or not case.is_history),
        no_buffer=case.no_buffer or not may_overlap,
        mixed_chunk=mixed,
        prefill_chunk=case.prefill_chunk or max(16, case.page_size) * mixed,
        context_len=max(256, 1 << (longest + 3 * NEW_TOKENS).bit_length()),
    )


def _beyond_a_witness(backend: str, case: Case) -> str | None:
    if find_backend(backend).driver != SGLANG_DRIVER:
        return f"{backend} is a bare kernel"
    if case.mode not in _MODES:
        return f"a witness's requests lead to no {case.mode} pass"
    if longest_prompt(case) > LONGEST_PROMPT:
        return f"its prompts would be over the limit of {LONGEST_PROMPT} tokens"
    reasons = (reason for where, reason in _BEYOND.items() if Where.parse(where).matches(case))
    return next(reasons, None)


def longest_prompt(case: Case) -> int:
    """Well past the case's own requests, its layers' reach and a state's first checkpoint."""
    reach = max(
        case.window,
        case.chunk,
        3 * case.index_topk // 2,
        *(r.prefix + r.extend for r in case.requests),
    )
    return max(reach, 64 * case.recurrent) + _margin(case)


def _margin(case: Case) -> int:
    return max(24, case.page_size)
