"""One run of a model: each operation that it made, in the module that made it, and the values between them."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy.typing as npt

from ..call import Tensor
from .op_call import OpCall
from .shelf import Read, Shelf

Role = Literal["input", "parameter", "state", "constant", "result"]
_FLOATS = ("float64", "float32", "bfloat16", "float16")
_CASTS = ("to", "type", "type_as", "double", "float", "half", "bfloat16", "cast", "convert_element_type")


@dataclass(frozen=True)
class Value:
    """It never changes: an operation that works in place has a new value as its result."""

    dtype: str
    shape: tuple[int, ...]
    role: Role
    read: Read  # float32 holds bfloat16
    name: str = ""  # of an input, a parameter or a piece of state, dotted as the framework gives it
    layout: str = "contiguous"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype in _FLOATS

    def tensor(self) -> Tensor:
        return Tensor(self.read(), self.dtype, self.layout)


@dataclass(frozen=True, eq=False)
class Visit:
    """One call of a module. The model itself has the name ""."""

    name: str
    kind: str  # its class's name


@dataclass(frozen=True)
class Operation:
    """Values are known by their numbers. One that gives its operand back, as a resting dropout does, still counts."""

    name: str  # short, such as "linear" or "add"
    scope: tuple[Visit, ...]  # the outermost first. It is empty in a plain function.
    operands: tuple[int, ...]
    results: tuple[int, ...]
    # From the operands to the results, as the framework's tensors. It changes none, and can be differentiated.
    function: Callable[..., Sequence[Any]] | None
    opaque: str = ""  # why there is no function, such as "it works in NumPy"
    random: bool = False  # whether it drew random numbers, so that `function` need not give the same results
    moves: bool = False  # True if it is known only to move or select elements


@dataclass
class Trace:
    shelf: Shelf
    values: list[Value] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    outputs: dict[str, int] = field(default_factory=dict)  # by their paths in the model's result, such as "logits"
    calls: dict[range, OpCall] = field(default_factory=dict)  # by the positions of their operations
    cotangents: dict[int, Read] = field(default_factory=dict)  # of each float value that the backward pass reached
    # Where a tracer has it, the share of that which one operation gave: by its position, and the value.
    shares: dict[tuple[int, int], Read] = field(default_factory=dict)
    # The backward pass, which may be made once. It takes the cotangents of some outputs, by their numbers.
    pull: Callable[[Mapping[int, npt.NDArray[Any]]], None] = lambda cotangents: None

    def add(self, tensor: Tensor, role: Role, name: str = "") -> int:
        read = self.shelf.keep(tensor.values)
        self.values.append(Value(tensor.dtype, tensor.values.shape, role, read, name, tensor.layout))
        return len(self.values) - 1

    def is_cast(self, operation: Operation) -> bool:
        """Whether it only takes floats to another float dtype."""
        ends = (*operation.operands[:1], *operation.results)
        return operation.name.lower() in _CASTS and len(ends) == 2 and all(self.values[n].is_float for n in ends)

    def function(self, operations: range, inputs: Sequence[int], outputs: Sequence[int]) -> Callable[..., list[Any]]:
        """These operations alone, as a function of the framework's tensors."""
        own = self.operations[operations.start : operations.stop]

        def layer(*tensors: Any) -> list[Any]:
            known = dict(zip(inputs, tensors, strict=True))
            for operation in own:
                assert operation.function is not None
                results = operation.function(*(known[value] for value in operation.operands))
                known.update(zip(operation.results, results, strict=True))
            return [known[value] for value in outputs]

        return layer


class Model:
    """A user's model with the arguments of one call. Nothing that is done with it changes either.

    A subclass takes `(model, arguments, keywords)`. NumPy arrays among those become the framework's tensors, and
    their floats get the model's dtype.
    """

    adapter: str  # whose driver and recorder take its operations' functions
    label: str  # its class's or function's name
    dtype: str  # that of most of its parameters, or else of its inputs
    device: str

    def run(self, dtype: str, *, backward: bool, in_float32: Collection[str] = ()) -> AbstractContextManager[Trace]:
        """Every run draws the same random numbers. An exception of the model's comes through as it is.

        The parameters, state and inputs that have the model's own dtype are cast to `dtype`. A module that is named in
        `in_float32` has its parameters and arguments in float32, and its results are cast back.
        """
        raise NotImplementedError

    def tensor(self, tensor: Tensor) -> Any:
        """As the framework's, on the model's device."""
        raise NotImplementedError

    def cast(self, x: Any, dtype: str) -> Any:
        """Gradients pass through it."""
        raise NotImplementedError
