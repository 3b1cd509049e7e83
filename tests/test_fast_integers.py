"""The interpreter's short cuts give what Triton's own operations give."""

import os
import subprocess
import sys

PROGRAM = """
import collections, itertools
import numpy as np, torch, triton, triton.language as tl
from specdiff.harness.kernels import fast_integers
from specdiff.harness.kernels.interpreter import prepare_interpreter

prepare_interpreter()
checked = collections.Counter()
NUMBERS = (7, -3, 0, -(2**31) + 1, 2**31, 2**40, 0.1, 1e300, -float("inf"), True, tl.constexpr(2))
DTYPES = (torch.bool, torch.int8, torch.int32, torch.int64, torch.half, torch.bfloat16, torch.float)
OUTPUTS = [torch.zeros(4, dtype=dtype) for dtype in DTYPES]

def outcome(operation, operands):
    for output in OUTPUTS:
        output.fill_(1)
    try:
        result = operation(*operands)
    except Exception as error:
        return repr(error)
    if result.type == tl.void:
        return str([output.tolist() for output in OUTPUTS])
    return str(result.type), result.handle.data.dtype, str(result.handle.data.tolist())

def compare(owner, name, *choices):
    short = getattr(owner, name)
    for operands in itertools.product(*choices):
        # The second use of some types is the first that has no help from Triton.
        outcomes = [outcome(way, operands) for way in (short.__wrapped__, short, short)]
        assert outcomes[0] == outcomes[1] == outcomes[2], (name, operands, outcomes)
        checked[name] += not str(outcomes[0]).split("(")[0].endswith("Error")

def compare_all(inputs, outputs):
    at, tensor = tl.arange(0, 4), tl.core.tensor
    scalars, blocks = [tl.load(p) for p in inputs], [tl.load(p + at) for p in inputs]
    tensors = [*scalars, *blocks, blocks[3][:, None]]
    values, masks = [*tensors, *NUMBERS], [None, scalars[0], at < 2]
    for name in (*fast_integers.OPERATIONS, "rsub", "rmul", "rtruediv", "rfloordiv", "rmod"):
        compare(tensor, f"__{name}__", tensors, values)
    compare(tensor, "__add__", [inputs[0], inputs[3] + at], values)
    compare(tensor, "to", tensors, [scalar.dtype for scalar in scalars])
    compare(tensor, "__getitem__", tensors, [None, (None, slice(None)), (slice(None), None), 0])
    compare(tl, "maximum", values, values)
    compare(tl, "minimum", values, values)
    compare(tl, "where", masks[1:], values, values)
    compare(tl, "load", [*inputs, *(p + at for p in inputs)], masks, [None, *values])
    compare(tl, "store", [*outputs, *(p + at for p in outputs)], values, masks)

@triton.jit
def kernel(inputs, outputs):
    compare_all(inputs, outputs)

inputs = [torch.tensor([-5.5, 2**31 - 1, 0, 3]).double().to(dtype) for dtype in DTYPES]
inputs[2][1], inputs[3][1] = 2**31 - 1, 2**62
with np.errstate(all="ignore"):
    kernel[(1,)](tuple(inputs), tuple(OUTPUTS))
print(len(checked), min(checked.values()))
"""


def test_results_types_shapes_and_refusals_are_tritons(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    command = [sys.executable, tmp_path / "program.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    operations, fewest_results = map(int, done.stdout.split())
    assert operations == 26
    assert fewest_results >= 20
