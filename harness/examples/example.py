"""The tensors that a user has given, by name, and the nested arguments that they came in."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from layerdiff.adapters.discovery.callables import read_parameters
from layerdiff.adapters.user_objects import Objects
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import DTYPES, PRECISIONS
from layerdiff.cases.model.recipes import stored_data

from .limits import require_within_limit


@dataclass(frozen=True)
class Given:
    spec: TensorSpec
    part: Literal["input", "parameter", "state"] = "input"  # state keeps its values, and the last two their shapes
    gradient: bool = True


@dataclass
class Example:
    tensors: dict[str, Given] = field(default_factory=dict)
    lengths: set[int] = field(default_factory=set)  # that another argument may stand for, and so cannot change

    def add(self, name: str, x: Any, objects: Objects, part: Literal["input", "parameter", "state"]) -> None:
        require_within_limit([tuple(x.shape), *(given.spec.shape for given in self.tensors.values())])
        tensor = (Objects() if isinstance(x, np.ndarray) else objects).fetched(x)
        spec = TensorSpec(tuple(x.shape), tensor.dtype, stored_data(tensor.values), tensor.layout)
        wanted = isinstance(x, np.ndarray) or objects.wants_gradient(x) is not False
        self.tensors[name] = Given(spec, part, wanted and part != "state" and tensor.dtype in PRECISIONS)

    def differentiate_all_unless_told(self) -> None:
        """Where no input asks for its gradient, the user has not chosen."""
        inputs = {name: given for name, given in self.tensors.items() if given.part == "input"}
        if not any(given.gradient for given in inputs.values()):
            self.tensors |= {k: replace(given, gradient=given.spec.dtype in PRECISIONS) for k, given in inputs.items()}


class Arguments:
    """A call's arguments, in which each tensor has a name: its parameter's, and then its path within that."""

    def __init__(self, inputs: Any, function: Callable[..., Any], objects: Objects) -> None:
        positional, keywords = split(inputs)
        own = any(objects.is_tensor(x) for _, x in leaves([positional, keywords]))
        self._is_tensor = objects.is_tensor if own else lambda x: isinstance(x, np.ndarray)
        self._objects, self.positional, self.keywords = objects, positional, keywords
        names = parameter_names(function)
        self.names = [*names, *(f"input{n}" for n in range(len(names), len(positional)))][: len(positional)]
        found = list(leaves({**dict(zip(self.names, positional, strict=True)), **keywords}))
        self.tensors = {path: x for path, x in found if self._varies(x)}
        self.others = [x for _, x in found if not self._varies(x)]

    def example(self) -> Example:
        example = Example()
        for name, x in self.tensors.items():
            example.add(name, x, self._objects, "input")
        example.differentiate_all_unless_told()
        for x in self.others:
            example.lengths.update([x] if type(x) is int else getattr(x, "shape", ()))
        return example

    def filled(self, tensors: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The same arguments with these tensors."""
        positional = [rebuilt(x, name, tensors) for name, x in zip(self.names, self.positional, strict=True)]
        return positional, {name: rebuilt(x, name, tensors) for name, x in self.keywords.items()}

    def _varies(self, x: Any) -> bool:
        """A tensor of any other dtype, such as a complex one, is passed on as it is."""
        return self._is_tensor(x) and self._objects.dtype(x) in DTYPES


def split(inputs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """The positional arguments and the keyword arguments."""
    if isinstance(inputs, Mapping):
        return (), dict(inputs)
    if isinstance(inputs, tuple | list):
        return tuple(inputs), {}
    if not hasattr(inputs, "shape"):
        raise TypeError(f"inputs must be a tuple of arguments or a dict of them, not {type(inputs).__name__}")
    return (inputs,), {}


def parameter_names(function: Callable[..., Any]) -> list[str]:
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return [parameter.name for parameter in read_parameters(function) or () if parameter.kind in kinds]


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping | tuple | list):
        for key, part in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from leaves(part, f"{path}.{key}" if path else str(key))
    else:
        yield path, tree


def rebuilt(tree: Any, path: str, tensors: Mapping[str, Any]) -> Any:
    if path in tensors:
        return tensors[path]
    if not any(inner in tensors for inner, _ in leaves(tree, path)):
        return tree
    if isinstance(tree, Mapping):
        return {key: rebuilt(part, f"{path}.{key}", tensors) for key, part in tree.items()}
    parts = [rebuilt(part, f"{path}.{index}", tensors) for index, part in enumerate(tree)]
    return getattr(tree, "_make", type(tree))(parts)
