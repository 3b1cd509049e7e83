"""Passes a command line through SGLang's parser and argument hooks."""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path
from typing import Any

import yaml
from sglang.srt import server_args
from transformers.models.auto import modeling_auto

from specdiff.cases.errors import UsageError
from specdiff.cases.files import parse_json, read_yaml
from specdiff.cases.serving import configs
from specdiff.cases.serving.limits import is_harmless
from specdiff.cases.serving.records import Launch, Question
from specdiff.harness.hooks import replace
from specdiff.harness.sglang_adapter import releases

USUAL_PRESET = "llama3"
_ONLY_PARSING = replace("sglang.srt.server_args:ServerArgs.from_cli_args", lambda parsed: parsed)
# The hooks would open or create these, which are on the server's machine.
_FILES_THERE = (
    *("ssl_keyfile", "ssl_certfile", "ssl_ca_certs", "ssl_keyfile_password", "enable_ssl_refresh"),
    *("crash_dump_folder", "tokenizer_path", "watermark_config", "speculative_adaptive_config"),
)
_ALIASES = {
    "--tensor-parallel-size": "tp_size",
    **{f"--{p}": f"{p}_size" for p in ("tp", "dp", "ep")},
}
_PLAIN_DRAFTS: dict[str, configs.Config] = {
    "EAGLE": {"architectures": ["LlamaForCausalLMEagle"], "model_type": "llama"},
    "EAGLE3": {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama"},
    "DFLASH": {"architectures": ["DFlashDraftModel"], "model_type": "qwen3"},
    "DSPARK": {
        "architectures": ["DSparkDraftModel"],
        "model_type": "qwen3",
        "markov_rank": 256,
        "markov_head_type": "vanilla",
    },
}


class Arguments:
    """`server` is what SGLang has parsed, and `given` the flags that are not at their defaults."""

    def __init__(self, question: Question) -> None:
        self._question, self.notes, self.unknown = question, list[str](), list[str]()
        words = _with_clean_config(question.launch)
        try:
            self.server = _parsed(words)
        except _NoModel:
            self.server = _parsed([*words, "--model-path", ""])
        usual = _parsed(["--model-path", ""])
        _refuse_strays(question.launch, usual)
        parse_json("--json-model-override-args", self.server.json_model_override_args)
        moved = (f for f, value in vars(self.server).items() if value != getattr(usual, f, None))
        self.given = [name for name in moved if not name.startswith("_")]
        defaults = {flag: value for flag, value in vars(usual).items() if flag in _FILES_THERE}
        self.server = argparse.Namespace(**vars(self.server) | defaults)
        self.server.trust_remote_code = question.trust_remote_code
        self._place_models()

    def resolved(self) -> Any:
        """The ServerArgs after its hooks, which older releases run as they build it."""
        server = server_args.ServerArgs.from_cli_args(self.server)
        if not releases.lacks(server, "resolve_once"):
            server.resolve_once()
        server.check_server_args()
        return server

    def _place_models(self) -> None:
        server, named = self.server, self.server.model_path
        server.model_path = self._target_folder(named)
        if draft := server.speculative_draft_model_path:
            own = server.model_path if draft == named else self._draft_folder(draft)
            server.speculative_draft_model_path = own

    def _target_folder(self, named: str) -> str:
        question = self._question
        if question.model_config:
            return self._copied(Path(question.model_config), named)
        if question.preset:
            return self._written(configs.preset_config(question.preset), named)
        if not named:
            return self._standing_in(USUAL_PRESET, "the model", "none is named")
        try:
            return self._own_folder(named, self.server.revision)
        except configs.Unreadable as why:
            if preset := configs.preset_for(named):
                return self._standing_in(preset, named, str(why))
            raise UsageError(
                f"cannot read the config of {named}: {why}, and no preset is of its family;"
                " add --model-config FILE"
            ) from why

    def _own_folder(self, named: str, revision: str | None) -> str:
        try:
            folder = configs.folder_of(named, revision, self._question.launch.mounts)
        except configs.Denied as why:
            self.unknown.append(f"{named} itself, since {why}")
            raise
        if self._question.trust_remote_code and "auto_map" in configs.read_config(folder):
            return str(folder) if any(folder.glob("*.py")) else named
        return self._copied(folder, named)

    def _copied(self, path: Path, named: str) -> str:
        """With the files beside a config.json that say how its KV cache is quantised."""
        copy = self._written(configs.read_config(path), named)
        folder = path.parent if path.name == "config.json" else path
        for other in folder.glob("*quant*config.json"):
            (Path(copy) / other.name).symlink_to(other.absolute())
        return copy

    def _draft_folder(self, named: str) -> str:
        try:
            return self._own_folder(named, self.server.speculative_draft_model_revision)
        except configs.Unreadable as error:
            why = error
        algorithm = str(self.server.speculative_algorithm).upper()
        preset = configs.preset_for(named)
        refusal = UsageError(f"cannot read the config of the draft {named}: {why}; name a folder")
        if "assistant" in named.lower():  # Its config makes SGLang choose another algorithm.
            if not (config := preset and configs.presets()[preset].assistant):
                raise refusal
            self.notes.append(f"the preset {preset}'s assistant stands in for {named}, since {why}")
            return self._written({"dtype": "bfloat16", **config}, named)
        is_mtp = algorithm == "NEXTN" or any(word in named.lower() for word in ("nextn", "mtp"))
        if algorithm == "NONE" or (is_mtp and algorithm in ("EAGLE", "NEXTN")):
            self.notes.append(f"the target's config stands in for {named}, since {why}")
            return str(self.server.model_path)
        if algorithm == "STANDALONE" and preset:
            return self._standing_in(preset, named, str(why))
        if algorithm not in _PLAIN_DRAFTS:
            raise refusal
        sizes = ("num_draft_tokens", "dflash_block_size", "dspark_block_size")
        sized = any(f"speculative_{size}" in self.given for size in sizes)
        if algorithm in ("DFLASH", "DSPARK") and not sized:
            self.unknown.append(
                f"the block's size in the config of {named}; SGLang's default is used"
            )
        self.notes.append(f"a plain layer of 32 and 8 heads stands in for {named}, since {why}")
        layer = {**configs.preset_config(USUAL_PRESET), "num_hidden_layers": 1, "head_dim": 128}
        layer |= {"draft_vocab_size": 32000, "max_position_embeddings": 1 << 24}
        block = {"dflash_config": {"mask_token_id": 0, "target_layer_ids": [0]}}
        return self._written(layer | block | _PLAIN_DRAFTS[algorithm], "draft")

    def _standing_in(self, preset: str, named: str, why: str) -> str:
        model = configs.presets()[preset].model
        self.notes.append(f"the preset {preset} ({model}) stands in for {named}, since {why}")
        return self._written(configs.preset_config(preset), named)

    def _written(self, config: configs.Config, named: str) -> str:
        """The folder keeps the model's name, by which a few of SGLang's hooks go."""
        if not config.get("architectures"):
            classes = dict(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
            if "vision_config" in config:
                classes |= modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
            if not (usual := classes.get(config["model_type"])):
                raise UsageError("the model's config names no `architectures`; add them")
            self.notes.append(f"the config names no architecture, so it is taken for {usual}")
            config = config | {"architectures": [usual]}
        folder = Path(tempfile.mkdtemp()) / Path(named).name.lstrip(".")[:100]
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        return str(folder)


def _refuse_strays(launch: Launch, usual: Any) -> None:
    for flag in launch.strays:
        name = _ALIASES.get(flag, flag.removeprefix("--").replace("-", "_"))
        # One word alone, such as docker's --init, is not taken for the start of a longer flag.
        longer = [known for known in vars(usual) if "_" in name and known.startswith(name)]
        meant = [name] if name in vars(usual) else longer
        if meant and not any(map(is_harmless, meant)):
            raise UsageError(
                f"--server-args has {flag} outside the server's command; check the backslashes,"
                " comments and quotes before it, or paste that command alone"
            )


class _NoModel(Exception):
    pass


def _parsed(words: list[str]) -> Any:
    printed = io.StringIO()
    try:
        with (
            contextlib.redirect_stderr(printed),
            contextlib.redirect_stdout(io.StringIO()),
            _ONLY_PARSING.apply(),
        ):
            return server_args.prepare_server_args(words)
    except (SystemExit, argparse.ArgumentError) as error:
        reason = printed.getvalue().partition("error: ")[2].strip() or "it would only print help"
        if "required: --model-path" in reason:
            raise _NoModel from error
        raise UsageError(f"SGLang refuses the command: {reason}") from error


def _with_clean_config(launch: Launch) -> list[str]:
    """Reads `--config` as specdiff reads any file: SGLang would drop a repeated key."""
    words = list(launch.arguments)
    if stray := next((word for word in words if word.startswith("--config=")), None):
        raise UsageError(f"SGLang would ignore {stray}; write --config FILE, with a space")
    if "--config" in words[:-1]:
        at = words.index("--config") + 1
        path = Path(configs.on_the_host(words[at], launch.mounts))
        if not (settings := read_yaml(path, dict[str, Any])):
            raise UsageError(f"{path} sets nothing; check the path")
        if "config" in settings:
            raise UsageError(f"SGLang would ignore the `config` in {path}; merge the two files")
        clean = Path(tempfile.mkdtemp()) / path.name
        clean.write_text(yaml.safe_dump(settings, sort_keys=False))
        words[at] = str(clean)
    return words
