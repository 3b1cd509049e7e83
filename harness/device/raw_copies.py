"""Copies between addresses of the host and of a GPU, past torch's streams."""

import ctypes

from specdiff.harness.device.streams.rdma import Card


class CardOfAGPU(Card):
    def copy(self, target: int, source: int, length: int) -> None:
        cuda, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p
        code = cuda.cuMemcpy(pointer(target), pointer(source), ctypes.c_size_t(length))
        # A copy from pageable memory may return before it has landed.
        if code := code or cuda.cuStreamSynchronize(None):
            raise RuntimeError(f"cuMemcpy failed with the code {code}")
