"""Copies between addresses of the host and of a GPU, past torch's streams."""

import ctypes


def copy_bytes(target: int, source: int, length: int) -> None:
    """Like an RDMA card, it waits for none of the streams that SGLang makes."""
    cuda, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p
    code = cuda.cuMemcpy(pointer(target), pointer(source), ctypes.c_size_t(length))
    # A copy from pageable memory may return before it has landed.
    if code := code or cuda.cuStreamSynchronize(None):
        raise RuntimeError(f"cuMemcpy failed with the code {code}")
