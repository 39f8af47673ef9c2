"""A reader has the signature of a torch function, and says which op a call of it is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType
from typing import Any, TypeVar

import numpy as np
import torch

F = "torch.nn.functional."
Arrange = Callable[[Any], Any]


@dataclass(frozen=True)
class Moved:
    """An argument, or the position of a result, and how its array gets into the op's layout."""

    source: Any
    arrange: Arrange = np.asarray
    plus: Any = None  # another argument, which is added to it


@dataclass(frozen=True)
class Spelt:
    op: str
    api: str
    tensors: Mapping[str, Any]  # each a tensor, a `Moved` or None. The op's first comes first.
    options: Mapping[str, Any] = field(default_factory=dict)
    outputs: tuple[Moved | None, ...] = (Moved(0),)
    trade: tuple[str, str] | None = None


R = TypeVar("R", bound=Callable[..., Spelt | None])
Reader = Callable[[Sequence[Any], Mapping[str, Any]], Spelt | None]

_READERS: dict[str, Reader] = {}
# torch's argument parser takes NumPy's names too, and an aten operator calls its input "self".
_ALIASES = {"axis": "dim", "keepdims": "keepdim", "x2": "other"} | dict.fromkeys(("x", "a", "x1", "self"), "input")


def reads(names: str, *leading: Any) -> Callable[[R], R]:
    """Make this the reader of some functions, to be called with `leading` before their own arguments.

    "F.relu" is a Python function of torch.nn.functional. "relu" is the native one, which stands for `torch.relu`,
    `Tensor.relu`, `torch.ops.aten.relu` and their in-place forms.
    """

    def register(reader: R) -> R:
        bound = partial(reader, *leading)
        own = inspect.signature(bound).parameters
        aliases = {alias: name for alias, name in _ALIASES.items() if alias not in own}

        def read(arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Spelt | None:
            named = {aliases.get(name, name): x for name, x in keywords.items() if name != "out" or x is not None}
            return bound(*arguments, **named)

        _READERS.update(dict.fromkeys(names.split(), read))
        return reader

    return register


def reader_of(function: Any) -> Reader | None:
    function = function.overloadpacket if isinstance(function, torch._ops.OpOverload) else function
    if isinstance(function, FunctionType):
        prefix = {"torch.nn.functional": "F.", "torch.functional": "", "torch._tensor": ""}.get(function.__module__)
        return None if prefix is None else _READERS.get(prefix + function.__name__)
    aten = isinstance(function, torch._ops.OpOverloadPacket) and function._qualified_op_name.startswith("aten::")
    if aten or isinstance(function, BuiltinFunctionType | MethodDescriptorType):
        return _READERS.get(function.__name__) or _READERS.get(function.__name__.removesuffix("_"))
    return None


def reshaped(*shape: int) -> Arrange:
    return lambda array: np.reshape(array, shape)


def with_axis(axis: int | tuple[int, ...]) -> Arrange:
    return partial(np.expand_dims, axis=axis)


def along_axis(op: str, api: str, x: Any, options: Mapping[str, Any], results: Sequence[int] = (0,)) -> Spelt:
    """For an op with a `dim`, to which torch gives a scalar as a vector of one element."""
    if x.ndim:
        return Spelt(op, api, {"x": x}, options, tuple(map(Moved, results)))
    kept = {**options, "keepdim": True} if "keepdim" in options else options
    return Spelt(op, api, {"x": Moved(x, reshaped(1))}, kept, tuple(Moved(i, reshaped(1)) for i in results))


def sizes(value: Any) -> Any:
    """One size for all axes, or one for each. torch takes a list of one for the first, and an empty list for none."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple) and len(value) < 2:
        return sizes(value[0]) if value else None
    return value
