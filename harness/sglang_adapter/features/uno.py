"""UNO, whose LoRA manager is a toy's."""

from specdiff.harness.faults import Stub
from specdiff.harness.hooks import replace, replace_module
from specdiff.harness.names import find_module
from specdiff.harness.sglang_adapter.features.on_cuda import checked_as_on_cuda
from specdiff.harness.sglang_adapter.features.record import SPECULATIVE, Adapter, seen_as_worker

LORA_ID = "toy adapter"


def _import_with_top_k() -> None:
    # Only while these two load: other modules go by whether FlashInfer can be imported.
    with replace_module("flashinfer", Stub(top_k=lambda x, k, **how: x.topk(k))):
        find_module("sglang.kernels.ops.speculative.uno_tree")
        find_module(f"{SPECULATIVE}.uno_utils")


ADAPTERS = {
    "uno": Adapter(
        hooks=[
            seen_as_worker("uno", "uno_worker_v2:UnoWorkerV2"),
            replace(
                f"{SPECULATIVE}.uno_lora:init_uno_lora_manager",
                lambda runner: (runner.model.adapters, LORA_ID),
            ),
        ],
        emulated=[checked_as_on_cuda("_handle_uno")],
        prepare=_import_with_top_k,
    )
}
