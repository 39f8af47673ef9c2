"""What a benchmark layer is, and how a list of them is loaded."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

LISTS = ("development", "held_out")

Inputs = tuple[Any, ...] | Mapping[str, Any]


@dataclass(frozen=True)
class Layer:
    module: Any
    inputs: Inputs
    op: str | None = None  # the catalogue's op that it implements, or else:
    against: Any = None  # a module with the same parameter names, which may be itself


def as_op(op: str, module: Any, x: Any) -> Layer:
    """`check` gets no inputs and must read the shapes from the module. `x` only shows that the module runs."""
    return Layer(module, (x,), op=op)


def itself(module: Any, *args: Any, **kwargs: Any) -> Layer:
    """Its own formula is the reference, so what is judged is its accuracy in each dtype."""
    return versus(module, module, *args, **kwargs)


def versus(module: Any, other: Any, *args: Any, **kwargs: Any) -> Layer:
    if args and kwargs:
        raise TypeError("inputs are given by position or by keyword, not both")
    return Layer(module, args or kwargs, against=other)


def load(which: str) -> Mapping[str, Callable[[], Layer]]:
    """Builders by name. The other list is not imported."""
    return importlib.import_module(f"layers.{which}").LAYERS
