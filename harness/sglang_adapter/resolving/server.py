"""Follows a server's start as far as its models, and describes what it would serve."""

import json
import tempfile
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import Mock

import msgspec
import sglang
from sglang.srt import runtime_context
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import bootstrap
from sglang.srt.environ import envs
from sglang.srt.layers.moe import initialize_moe_config
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from specdiff.cases.errors import UsageError
from specdiff.cases.models.tiny import merged
from specdiff.cases.serving.configs import read_config
from specdiff.cases.serving.records import Model, Question, Served
from specdiff.harness.faults import describe
from specdiff.harness.hooks import Function, replace, returning, wrap
from specdiff.harness.names import Name, call
from specdiff.harness.sglang_adapter import releases
from specdiff.harness.sglang_adapter.loop.process_groups import GROUPS_THAT_SEND_NOTHING
from specdiff.harness.sglang_adapter.resolving.arguments import Arguments
from specdiff.harness.sglang_adapter.resolving.layers import describe_model
from specdiff.harness.sglang_adapter.resolving.pretended_gpu import OnMeta
from specdiff.harness.sglang_adapter.resolving.variables import read_under_test

_ROOT = Path(sglang.__file__).parent
_JOIN_GROUPS = Name("sglang.srt.distributed.bootstrap:_init_parallel_groups")
_DRAFT_BACKEND = Name(
    "sglang.srt.speculative.draft_worker_common:resolve_draft_worker_attention_backend"
)
# The experts' dispatchers would open buffers on other GPUs.
_NO_DISPATCHER = returning(
    "sglang.srt.layers.moe.fused_moe_triton.layer:create_moe_dispatcher", Mock(expert_mask_gpu=None)
)


@wrap("sglang.srt.distributed.parallel_state:GroupCoordinator.__init__")
def _without_communicators(start: Function, group: Any, **given: Any) -> None:
    start(group, **{k: False if k.startswith("use_") else v for k, v in given.items()})


def resolve(question: Question) -> Served:
    """Leaves the process configured as that server, so it answers only one question."""
    if not question.trust_remote_code:  # Whatever a flag or one of SGLang's hooks says.
        replace("transformers.dynamic_module_utils:get_class_in_module", _untrusted).apply()
    _refuse_the_guide(question.launch.arguments)
    arguments = Arguments(question)
    try:
        server = arguments.resolved()
    except Exception as error:
        if "trust_remote_code" in str(error) and not question.trust_remote_code:
            _untrusted()
        raise UsageError(f"SGLang refuses the deployment: {_cause(error)}") from error
    flags = _flags_of(server)
    if flags["device"] != "cuda":
        raise UsageError(f"specdiff tests SGLang on CUDA, not with --device {flags['device']}")
    config = _as_first_rank(server, flags)
    algorithm = SpeculativeAlgorithm.from_string(flags["speculative_algorithm"])
    if algorithm.is_eagle() or algorithm.is_standalone():
        _require_sizes(flags)
    phases = (flags[f"{phase}_attention_backend"] for phase in ("prefill", "decode"))
    backend = "+".join(dict.fromkeys(own or flags["attention_backend"] for own in phases))
    graphs = flags["cuda_graph_config"]
    return Served(
        target=_with_config(_built(config, backend), config.model_path, flags),
        draft=_draft(server, algorithm, backend, config),
        context_len=config.context_len,
        worker="" if algorithm.is_none() else algorithm.create_worker(server).__name__,
        decode_graphs=graphs["decode"]["backend"],
        prefill_graphs=graphs["prefill"]["backend"],
        verify_mode=envs.SGLANG_RAGGED_VERIFY_MODE.get() or "static",
        plans_early=envs.SGLANG_ENABLE_OVERLAP_PLAN_STREAM.get(),
        flags={name: value for name, value in flags.items() if not name.endswith("key")},
        given=tuple(arguments.given),
        variables=read_under_test(question.launch),
        notes=tuple(arguments.notes),
        unknown=tuple(arguments.unknown),
    )


def _cause(error: Exception) -> str:
    """A bare assertion has only its line to say why."""
    line = "" if str(error) else traceback.extract_tb(error.__traceback__)[-1].line
    return f"{describe(error)}{line}"


def _flags_of(server: Any) -> dict[str, Any]:
    """As JSON, and by their names in the newest release."""
    resolved = asdict(server) if releases.lacks(server, "resolved_dict") else server.resolved_dict()
    flags: dict[str, Any] = json.loads(json.dumps(resolved, default=str))
    if "attn_dp_size" not in flags:
        flags["attn_dp_size"] = flags["dp_size"] if flags["enable_dp_attention"] else 1
    return {"return_hidden_states_mode": None} | flags


def _require_sizes(flags: dict[str, Any]) -> None:
    for name in ("num_steps", "eagle_topk", "num_draft_tokens"):
        if flags[f"speculative_{name}"] is None:
            raise UsageError(
                f"SGLang leaves --speculative-{name.replace('_', '-')} unset;"
                " give the steps, topk and draft tokens together, or none of them"
            )


def _untrusted(*args: object, **kwargs: object) -> NoReturn:
    raise UsageError(
        "the model's config needs its repository's own code; if you trust that, pass"
        " --trust-remote-code to specdiff itself, or else choose a --model PRESET"
    )


def _refuse_the_guide(words: tuple[str, ...]) -> None:
    if len(words) == 2 and (_ROOT / f"cli/_commands/{words[1].replace('/', '--')}.json").exists():
        raise UsageError(
            f"with no other flag, `sglang serve` picks a Cookbook command for {words[1]};"
            " paste the one that its --dry-run prints"
        )


def _as_first_rank(server: Any, flags: dict[str, Any]) -> Any:
    """Joins process groups that have no other members. Returns the target's ModelConfig."""
    releases.publish_as_rank(server, 0)
    config = ModelConfig.from_server_args(server)
    for hook in (*GROUPS_THAT_SEND_NOTHING, _without_communicators, _NO_DISPATCHER):
        hook.apply()
    with OnMeta():
        first = {"moe_ep_size": flags["ep_size"], "tp_rank": 0, "pp_rank": 0, "gpu_id": 0}
        call(
            _JOIN_GROUPS.get(),
            flags | first | {"server_args": server, "model_config": config},
            backend="gloo",
            dist_init_method=f"file://{tempfile.mkdtemp()}/store",
        )
    if not releases.SPAWN_RANKS.is_excused:  # Older releases do this with the groups.
        bootstrap.init_dp_gathered_buffer(config)
    call(initialize_moe_config, {"server_args": server})
    return config


def _draft(server: Any, algorithm: Any, backend: str, target: Any) -> Model | None:
    if algorithm.is_none() or algorithm.is_ngram() or algorithm.name == "UNO":
        return None
    spec = runtime_context.get_spec()
    config = ModelConfig.from_server_args(
        server,
        model_path=spec.speculative_draft_model_path,
        model_revision=spec.speculative_draft_model_revision,
        is_draft_model=True,
        context_length=target.context_len,
    )
    if algorithm.is_dflash_family():
        arguments = dict.fromkeys(("draft_server_args", "server_args"), server)
        backend = call(_DRAFT_BACKEND.get(), arguments, algo_label=algorithm.name)
    draft = _built(config, spec.speculative_draft_attention_backend or backend)
    bundled = config.model_path == target.model_path
    return draft if bundled else _with_config(draft, config.model_path, {})


def _with_config(model: Model, folder: str, flags: dict[str, Any]) -> Model:
    if not Path(folder).is_dir():  # A repository that runs its own code.
        return model
    changes = json.loads(flags.get("json_model_override_args") or "{}")
    return msgspec.structs.replace(model, config=merged(read_config(Path(folder)), changes))


def _built(config: Any, backend: str) -> Model:
    try:
        return describe_model(config, backend)
    except UsageError:
        raise
    except Exception as error:
        name = config.hf_config.architectures[0]
        reason = _cause(error)
        raise UsageError(f"SGLang cannot build {name} from this config here: {reason}") from error
