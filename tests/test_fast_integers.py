"""The interpreter's short cut gives what Triton's own operators give."""

import os
import subprocess
import sys

PROGRAM = """
import torch, triton, triton.language as tl
from specdiff.harness.kernels import fast_integers
from specdiff.harness.kernels.interpreter import prepare_interpreter

prepare_interpreter()
checked = []

def compare(left, right, names=fast_integers.OPERATIONS):
    for name in names:
        method = getattr(tl.core.tensor, f"__{name}__")
        short, long = method(left, right), method.__wrapped__(left, right)
        assert (str(short.type), short.shape) == (str(long.type), long.shape), name
        assert short.handle.data.dtype == long.handle.data.dtype, name
        assert short.handle.data.tolist() == long.handle.data.tolist(), name
        checked.append(name)

@triton.jit
def kernel(narrow, wide):
    at = tl.arange(0, 4)
    values = (tl.load(narrow), tl.load(wide), tl.load(narrow + at), tl.load(wide + at)[:, None])
    for left in values:
        for right in (*values, 7, -(2**31) + 1):
            compare(left, right)
    for pointer in (narrow, wide + at):
        for right in (*values, 7, -3):
            compare(pointer, right, ["add"])

narrow = torch.tensor([2**31 - 1, -5, 0, 3], dtype=torch.int32)
kernel[(1,)](narrow, torch.tensor([2**40, -1, 3, 2**62]))
print(len(checked))
"""


def test_results_types_and_shapes_are_tritons(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    command = [sys.executable, tmp_path / "program.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == str(4 * 6 * 8 + 2 * 6), done.stderr
