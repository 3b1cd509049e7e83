"""Prints, as JSON, what SGLang's own code says. Run in a process of its own by test_sglang.py."""

import json
import os
import sys
from types import SimpleNamespace

os.environ.update(TRITON_INTERPRET="1", TORCHDYNAMO_DISABLE="1", CUDA_VISIBLE_DEVICES="")


def check_flags(architecture, flags):
    """What SGLang's argument checks make of these flags: its error, or the resolved values."""
    from sglang.srt.arg_groups import overrides, speculative_hook
    from sglang.srt.runtime_context import get_context

    from specdiff.harness.sglang_adapter.seams import pretend_hardware

    for module in ("sglang.srt.server_args", overrides.__name__):
        pretend_hardware(module, architecture)
    model = SimpleNamespace(
        hf_config=SimpleNamespace(architectures=["LlamaForCausalLM"]),
        attention_arch=None,
        is_encoder_decoder=False,
        context_len=4096,
    )
    with get_context().override_server_args(device="cuda", **flags) as args:
        args.__class__.get_model_config = lambda self: model
        args.__class__.__setattr__ = object.__setattr__
        try:
            args._handle_attention_backend_compatibility()
            if args.speculative_algorithm:
                speculative_hook._handle_eagle_family(args)
        except (AssertionError, ValueError) as error:
            return {"error": str(error)}
        view = overrides.resolved_view(args)
        return {"page_size": view.page_size}


def main():
    from specdiff.ci.gpu_classes import Architecture
    from specdiff.harness.sglang_adapter.seams import install_stand_ins

    install_stand_ins(Architecture.HOPPER)
    from specdiff.harness.sglang_adapter.batches import sglang_modes

    checks = [check_flags(Architecture(name), flags) for name, flags in json.load(sys.stdin)]
    print(json.dumps({"modes": sglang_modes(), "checks": checks}))


if __name__ == "__main__":
    main()
