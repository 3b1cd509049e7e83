"""Follows a server's start as far as its models, and describes what it would serve."""

import json
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import sglang
import torch
from sglang.srt import runtime_context
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import bootstrap, parallel_state
from sglang.srt.environ import envs
from sglang.srt.layers.moe import initialize_moe_config
from sglang.srt.models import registry  # noqa: F401  (Slow, so once for all questions.)
from sglang.srt.speculative import draft_worker_common
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from specdiff.cases.errors import UsageError
from specdiff.cases.serving.records import Model, Question, Served
from specdiff.harness.faults import describe
from specdiff.harness.sglang_adapter.loop.process_groups import groups_that_send_nothing
from specdiff.harness.sglang_adapter.resolving.arguments import Arguments
from specdiff.harness.sglang_adapter.resolving.layers import describe_model
from specdiff.harness.sglang_adapter.resolving.pretended_gpu import OnMeta

_ROOT = Path(sglang.__file__).parent
_UNDER_TEST = ("srt/layers/attention", "srt/speculative")


def resolve(question: Question) -> Served:
    """Leaves the process configured as that server, so it answers only one question."""
    if not question.trust_remote_code:  # Whatever a flag or one of SGLang's hooks says.
        mock.patch("transformers.dynamic_module_utils.get_class_in_module", _untrusted).start()
    _refuse_the_guide(question.launch.arguments)
    arguments = Arguments(question)
    server = arguments.server
    try:
        server.resolve_once()
        server.check_server_args()
    except Exception as error:
        if "trust_remote_code" in str(error) and not question.trust_remote_code:
            _untrusted()
        raise UsageError(f"SGLang refuses the deployment: {describe(error)}") from error
    flags = json.loads(json.dumps(server.resolved_dict(), default=str))
    if flags["device"] != "cuda":
        raise UsageError(f"specdiff tests SGLang on CUDA, not with --device {flags['device']}")
    config = _as_first_rank(server)
    algorithm = SpeculativeAlgorithm.from_string(flags["speculative_algorithm"])
    backend = "+".join(dict.fromkeys(runtime_context.attention_backends()))
    graphs = flags["cuda_graph_config"]
    return Served(
        target=_built(config, backend),
        draft=_draft(server, algorithm, backend, config),
        context_len=config.context_len,
        worker="" if algorithm.is_none() else algorithm.create_worker(server).__name__,
        decode_graphs=graphs["decode"]["backend"],
        prefill_graphs=graphs["prefill"]["backend"],
        verify_mode=envs.SGLANG_RAGGED_VERIFY_MODE.get() or "static",
        plans_early=envs.SGLANG_ENABLE_OVERLAP_PLAN_STREAM.get(),
        flags={name: value for name, value in flags.items() if not name.endswith("key")},
        given=tuple(arguments.given),
        variables=_read_under_test(question.launch.variables),
        notes=tuple(arguments.notes),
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


def _as_first_rank(server: Any) -> Any:
    """Joins process groups that have no other members. Returns the target's ModelConfig."""
    ranks = runtime_context.SpawnRanks(world_rank=0, dp_rank=None, gpu_id=0)
    runtime_context.publish(server, role="scheduler", ranks=ranks)
    vars(torch.distributed).update(groups_that_send_nothing())
    coordinator = parallel_state.GroupCoordinator.__init__

    def without_communicators(group: Any, **given: Any) -> None:
        coordinator(group, **{k: False if k.startswith("use_") else v for k, v in given.items()})

    with (
        mock.patch.object(parallel_state.GroupCoordinator, "__init__", without_communicators),
        OnMeta(),
    ):
        store = f"file://{tempfile.mkdtemp()}/store"
        bootstrap._init_parallel_groups(
            backend="gloo", dist_init_method=store, server_args=server, gpu_id=0
        )
    config = ModelConfig.from_server_args(server)
    bootstrap.init_dp_gathered_buffer(config)
    initialize_moe_config()
    # The experts' dispatchers would open buffers on other GPUs.
    dispatcher = "sglang.srt.layers.moe.fused_moe_triton.layer.create_moe_dispatcher"
    mock.patch(dispatcher, return_value=mock.Mock(expert_mask_gpu=None)).start()
    return config


def _draft(server: Any, algorithm: Any, backend: str, target: Any) -> Model | None:
    if algorithm.is_none() or algorithm.is_ngram() or algorithm.is_uno():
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
        label = algorithm.name
        backend = draft_worker_common.resolve_draft_worker_attention_backend(algo_label=label)
    return _built(config, spec.speculative_draft_attention_backend or backend)


def _built(config: Any, backend: str) -> Model:
    try:
        return describe_model(config, backend)
    except UsageError:
        raise
    except Exception as error:
        name = config.hf_config.architectures[0]
        reason = describe(error)
        raise UsageError(f"SGLang cannot build {name} from this config here: {reason}") from error


def _read_under_test(variables: Iterable[str]) -> tuple[str, ...]:
    files = [file for folder in _UNDER_TEST for file in (_ROOT / folder).rglob("*.py")]
    read = {name for file in files for name in re.findall(r"SGL\w+", file.read_text("utf-8"))}
    return tuple(name for name in variables if name in read)
