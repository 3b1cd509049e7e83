"""Prints, as JSON, what SGLang's own code says. Run in a process of its own by test_sglang.py."""

import importlib
import json
import os
import sys
from contextlib import ExitStack
from types import SimpleNamespace

os.environ.update(TRITON_INTERPRET="1", TORCHDYNAMO_DISABLE="1", CUDA_VISIBLE_DEVICES="")

HOOKS = "sglang.srt.arg_groups"


class Config(SimpleNamespace):
    """Of a model that has nothing but what it is given."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

    def get_text_config(self):
        return self


def pretend(architecture, stack):
    from sglang.srt import runtime_context

    from specdiff.harness.sglang_adapter.stand_ins import hardware_answers

    major, minor = architecture.capability
    if hasattr(runtime_context, "override_platform"):
        chips = {f"is_sm{10 * number}": major == number for number in (9, 10, 12)}
        stack.enter_context(
            runtime_context.override_platform(
                **chips, is_cuda=True, is_blackwell=major >= 10, device_sm=10 * major + minor
            )
        )
    for module in ("sglang.srt.server_args", f"{HOOKS}.overrides"):
        for hook in hardware_answers(module, architecture):
            hook.apply()
        importlib.import_module(module).is_blackwell_supported = lambda: major >= 10


def run_check(args, hook, name):
    """A check is a method of the arguments, or a function in a module of its own."""
    if hasattr(args, f"_{name}"):
        getattr(args, f"_{name}")()
    else:
        getattr(importlib.import_module(f"{HOOKS}.{hook}"), name)(args)


def objection(architecture, model, flags):
    """The error that SGLang's argument checks raise, or the flags that they change."""
    from sglang.srt.arg_groups import overrides, speculative_hook
    from sglang.srt.configs.model_config import AttentionArch
    from sglang.srt.model_executor.cuda_graph_config import Backend, CudaGraphConfig, PhaseConfig
    from sglang.srt.runtime_context import get_context

    hf_config = Config(architectures=[model])
    kind = AttentionArch.MLA if model.startswith("Deepseek") else AttentionArch.MHA
    config = Config(
        hf_config=hf_config, hf_text_config=hf_config, attention_arch=kind, context_len=4096
    )
    decode = PhaseConfig(backend=Backend.FULL if flags.pop("graphs") else Backend.DISABLED)
    graphs = CudaGraphConfig(decode=decode, prefill=PhaseConfig(backend=Backend.DISABLED))
    given = {"device": "cuda", "cuda_graph_config": graphs, "_model_config": config, **flags}
    # The checks change the arguments, which SGLang forbids while they are published.
    with get_context().override_server_args(**given) as args:
        pass
    with ExitStack() as stack:
        pretend(architecture, stack)
        if hasattr(args, "get_model_config"):
            args.__class__.get_model_config = lambda self: config
            args.__class__.__setattr__ = object.__setattr__
        try:
            if not model.startswith(("LlamaFor", "Deepseek")):
                run_check(args, "model_hook", "handle_model_specific_adjustments")
            run_check(args, "attention_hook", "handle_attention_backend_compatibility")
            overrides.run_post_process_pass(args, overrides._dllm_attention_backend)
            if flags.get("speculative_algorithm"):
                speculative_hook._handle_eagle_family(args)
        except (AssertionError, ValueError) as error:
            return str(error)
        view = overrides.resolved_view(args)
        return ", ".join(name for name, value in flags.items() if getattr(view, name) != value)


def main():
    from specdiff.ci.gpu_classes import Architecture
    from specdiff.harness import names
    from specdiff.harness.environment.releases import OLDER_PLACES, is_older
    from specdiff.harness.sglang_adapter import releases
    from specdiff.harness.sglang_adapter.stand_ins import install_stand_ins

    names.older_places.update(OLDER_PLACES if is_older(releases.root()) else {})
    install_stand_ins(Architecture.HOPPER)
    from sglang.srt.model_executor.forward_batch_info import ForwardMode

    questions = json.load(sys.stdin)
    objections = [objection(Architecture(name), *rest) for name, *rest in questions]
    print(
        json.dumps({"modes": [mode.name.lower() for mode in ForwardMode], "objections": objections})
    )


if __name__ == "__main__":
    main()
