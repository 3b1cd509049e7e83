"""The checksum of transferred keys, which zlib computes where there is no GPU."""

import ctypes
import zlib
from typing import Any

from torch import Tensor

from specdiff.harness.faults import Stub
from specdiff.harness.hooks import Function, replace, wrap
from specdiff.harness.sglang_adapter.features.record import Adapter, seen_if

_COMPUTER = "sglang.srt.disaggregation.checksum:KvChecksumComputer"


def _adler32(addresses: Tensor, lengths: Tensor) -> int:
    return zlib.adler32(b"".join(map(ctypes.string_at, addresses.tolist(), lengths.tolist())))


@wrap(f"{_COMPUTER}.compute")
def _as_on_cuda(compute: Function, computer: Any, pages: Tensor, *states: Any) -> Any:
    device = Stub(type="cuda", true=pages.device)
    told = Stub(device=device, is_contiguous=pages.is_contiguous, to=pages.to)
    return compute(computer, told, *states)


@wrap(f"{_COMPUTER}._rows_on")
def _on_the_true_device(move: Function, computer: Any, rows: object, device: Any) -> Any:
    return move(computer, rows, device.true)


ADAPTERS = {
    "kv_checksum": Adapter(
        hooks=[seen_if("kv_checksum", lambda scheduler: scheduler.kv_checksum_computer)],
        emulated=[
            *(_as_on_cuda, _on_the_true_device),
            replace("sglang.kernels.ops.memory.adler32:adler32_items_checksum", _adler32),
        ],
    )
}
