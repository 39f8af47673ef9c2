"""What a binding of Flux gives: a line or two of Julia, and the arrays that go into it.

A binding gets each tensor as a NumPy array whose elements remember where they came from, so it can rearrange one but
not compute with it. Indices and masks are plain arrays. Julia sees every array with its axes reversed.

The rearranging happens out here so that what Julia infers, and the types that its pullback gives, are Flux's alone.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from ..binding import Unsupported
from ..call import Tensor

Array = npt.NDArray[Any]
Shape = tuple[int, ...]

TYPES = {
    "float64": "Float64",
    "float32": "Float32",
    "float16": "Float16",
    "bfloat16": "BFloat16s.BFloat16",
    "int64": "Int64",
    "int32": "Int32",
    "bool": "Bool",
}
PLACE = "$place"
_PLACEHOLDER = re.compile(r"\$(\w+)", re.ASCII)


@dataclass(frozen=True)
class Code:
    """Julia that a binding wrote itself. No text from a case ever becomes code."""

    text: str


@dataclass(frozen=True)
class Program:
    call: str
    arrays: Mapping[str, Array]
    layer: str = ""  # made before the call, which knows it as `layer`
    fields: Mapping[str, str] = field(default_factory=dict)  # where in the layer each of its arrays ends up
    state: tuple[str, ...] = ()  # fields of the layer that are further outputs
    nest: str = "{}"  # the tuples that the call returns its arrays in
    picks: tuple[int, ...] = (0,)  # our outputs among Julia's, with its tuples flattened and the state last
    shape: Callable[[Shape], Shape] = tuple  # the first output is reshaped by this,
    axes: Shape | None = None  # and then transposed by these
    seed: int | None = None
    constant: tuple[str, ...] = ()  # the op's tensors whose gradient Flux defines in another way
    kernel: bool = False  # whether it needs code for each kind of GPU, of which JLArrays has none
    plain: Program | None = None  # a scalar loss of the same arrays, with no keywords

    @property
    def returned(self) -> int:
        """How many arrays the call returns."""
        return self.nest.count("{}")

    def having(self, **changes: Any) -> Program:
        return replace(self, **changes)


def julia(call: str, *, layer: str = "", fields: Mapping[str, str] | None = None, **values: Any) -> Program:
    """In the Julia, `$name` stands for that array, or for that value as a literal."""

    def filled(template: str) -> str:
        return _PLACEHOLDER.sub(lambda found: found[1] if found[1] in arrays else literal(values[found[1]]), template)

    used = _PLACEHOLDER.findall(f"{layer} {call}")
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray) and name in used}
    paths = {name: path for name, path in (fields or {}).items() if name in arrays}
    return Program(filled(call), arrays, filled(layer), paths)


def literal(value: Any) -> str:
    match value:
        case Code(text):
            return text
        case None:
            return "nothing"
        case bool():
            return str(value).lower()
        case float() if not math.isfinite(value):
            return str(value).replace("inf", "Inf").replace("nan", "NaN")
        case int() | float():
            return str(value).replace("e-0", "e-").replace("e+", "e")
        case tuple() | list():
            return f"({', '.join(map(literal, value))}{',' if len(value) == 1 else ''})"
    raise Unsupported(f"an option of type {type(value).__name__} has no place here")


def typed(value: float, like: Array, least: str = "") -> Code:
    """A number in a tensor's dtype, where a Float64 would promote the result. `least` stands in for a 16-bit dtype."""
    dtype = dtype_of(like) if "float" in dtype_of(like) else "float32"
    return Code(number(value, least if least and "16" in dtype else dtype))


def number(value: float, dtype: str) -> str:
    text = literal(float(value))
    if dtype == "float32":
        return f"{text}32" if not math.isfinite(value) else text.replace("e", "f") if "e" in text else f"{text}f0"
    return text if dtype == "float64" else f"{TYPES[dtype]}({text})"


def or_false(bias: Array | None) -> Array | bool:
    """Flux's word for no bias."""
    return False if bias is None else bias


def axis(dim: int, x: Array) -> int:
    """Julia's number for one of our axes."""
    return x.ndim - dim % x.ndim


def reduced_axes(dim: int | Sequence[int] | None, x: Array) -> Shape:
    """Julia's numbers for these axes, in order. None is all."""
    dims = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    return tuple(sorted(axis(one, x) for one in dims))


def without(shape: Shape, dims: Sequence[int]) -> Shape:
    """Less the axes of these Julia numbers, which Julia's reductions keep."""
    return tuple(length for index, length in enumerate(shape) if len(shape) - index not in dims)


def backwards(sizes: Sequence[int]) -> Shape:
    return tuple(sizes)[::-1]


def batched(x: Array, rank: int) -> Array:
    """With `rank` axes, of which the first is the batch."""
    return x if x.ndim == rank else x[None]


def unbatched(program: Program, x: Array, rank: int) -> Program:
    """The counterpart of `batched`, for the result."""
    return program if x.ndim == rank else program.having(shape=lambda shape: shape[1:])


def tracked(name: str, tensor: Tensor) -> Array:
    """Each value, in a field of the tensor's name and dtype, beside its flat index."""
    values = np.asarray(tensor.values)
    if tensor.dtype in ("int64", "bool"):
        return values
    array = np.empty(values.shape, [(f"{name} {tensor.dtype}", values.dtype), (PLACE, np.intp)])
    array[f"{name} {tensor.dtype}"], array[PLACE] = values, np.arange(values.size).reshape(values.shape)
    return array


def origin(array: Array) -> str:
    """The op's tensor that a tracked array was made from."""
    return array.dtype.names[0].split()[0] if array.dtype.names else ""


def dtype_of(array: Array) -> str:
    return array.dtype.names[0].split()[1] if array.dtype.names else array.dtype.name


def values_of(array: Array) -> Array:
    return array[array.dtype.names[0]] if array.dtype.names else array
