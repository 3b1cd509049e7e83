"""What each of torch's functions reads and writes, by its name."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from specdiff.harness.device.streams.footprints import Selection

GIVING_VALUES = {
    *("item", "tolist", "equal", "allclose", "is_nonzero", "_local_scalar_dense"),
    *("__bool__", "__int__", "__float__", "__index__", "__contains__", "__repr__", "__format__"),
}
TO_NUMPY = {"numpy", "__array__"}
READING_WITH_NO_RESULT = GIVING_VALUES | TO_NUMPY | {"_assert_async"}
CONVERTING = {"tensor", "as_tensor", "asarray"}
FROM_DATA = CONVERTING | {"new_tensor"}
MOVING = {"to", "cpu", "cuda", "pin_memory", "type_as"}
INDEXING = {"__getitem__", "__setitem__", "index", "index_put_", "_index_put_impl_"}
# They take only the sizes and the type of their first argument.
OF_ITS_SHAPE = {
    *(f"{name}_like" for name in ("empty", "zeros", "ones", "full", "rand", "randn", "randint")),
    *(f"new_{name}" for name in ("empty", "empty_strided", "zeros", "ones", "full", "tensor")),
}
# The commonest of those that touch no element. Any other shows that by its result, more slowly.
WITHOUT_ACCESS = {
    *("size", "dim", "stride", "numel", "element_size", "data_ptr", "storage_offset", "__len__"),
    *("untyped_storage", "is_contiguous", "is_floating_point", "__hash__", "_set_grad_enabled"),
    *("view", "view_as", "unsqueeze", "squeeze", "expand", "expand_as", "transpose", "permute"),
    *("unflatten", "narrow", "select", "detach", "as_strided", "squeeze_", "unsqueeze_", "t_"),
    *("transpose_", "requires_grad_", "detach_"),
}
_ARITHMETIC = ("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow")
_IN_PLACE = {f"__i{name}__" for name in (*_ARITHMETIC, "and", "or", "xor", "lshift", "rshift")}


def changes_first_argument(name: str) -> bool:
    ends_in_one = name.endswith("_") and not name.endswith("__")
    return ends_in_one or name in _IN_PLACE or name == "__setitem__"


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
        elif type(value) is slice:
            found += tensors_in((value.start, value.stop))
    return found


def selection_of(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Selection | None:
    """The elements of its first argument that a call touches; None for all."""
    return SELECTIONS[name](*args, **kwargs) if name in SELECTIONS else None


def _kept(index: Any) -> Any:
    """A copy, since the footprint is worked out later."""
    if isinstance(index, Tensor):
        return index.clone()
    if isinstance(index, slice):
        return slice(*map(_kept, (index.start, index.stop, index.step)))
    return type(index)(map(_kept, index)) if type(index) in (list, tuple) else index


def _subscript(_: Tensor, index: Any, *values: object) -> Selection:
    index = _kept(index)
    return lambda elements: elements[index]


def _by_dimension(_: Tensor, indices: Any, *values: object, **how: object) -> Selection:
    return _subscript(_, tuple(slice(None) if index is None else index for index in indices))


def _along(select: Callable[[Tensor, int, Tensor], Tensor]) -> Callable[..., Selection]:
    def selection(
        input: object, dim: int, index: Tensor, *rest: object, **more: object
    ) -> Selection:
        index = index.clone()
        return lambda elements: select(elements, dim, index)

    return selection


_BY_ROW = ("index_select", "index_copy_", "index_fill_", "index_add_")
_BY_ELEMENT = ("gather", "scatter_", "scatter_add_", "scatter_reduce_")
SELECTIONS: dict[str, Callable[..., Selection]] = {
    **dict.fromkeys(("__getitem__", "__setitem__"), _subscript),
    **dict.fromkeys(("index", "index_put_", "_index_put_impl_"), _by_dimension),
    **dict.fromkeys(_BY_ROW, _along(torch.index_select)),
    **dict.fromkeys(_BY_ELEMENT, _along(torch.gather)),
}
