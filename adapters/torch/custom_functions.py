"""Whether the author of an autograd.Function has provided for a second derivative."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from .graph import custom_nodes, needed_gradients, reachable, watching


class Opaque(Exception):
    """Autograd cannot see through a custom backward pass."""


@contextmanager
def transparent(outputs: Sequence[Any]) -> Iterator[None]:
    """Around a backward pass that builds a graph, from cotangents that require a gradient.

    A gradient is linear in the cotangents. If autograd knows of no path between them, the backward pass is
    once_differentiable or has left autograd, and a second one would give zeros without a word.
    """
    # torch refuses this itself, but only if the second pass happens to reach the compiled node.
    if any(_name(node) == "CompiledFunction" for node in custom_nodes(outputs)):
        raise Opaque("torch.compile does not support double backward")
    opaque = set()

    def watch(node: Any, cotangents: Sequence[Any], results: Sequence[Any]) -> None:
        sources = {_node_of(dy) for dy in _floats(cotangents)} - {None}
        gradients = _floats(needed_gradients(node, results))
        if sources and any(sources.isdisjoint(reachable([_node_of(dx)])) for dx in gradients):
            opaque.add(_name(node))

    with watching(outputs, watch):
        yield
    if opaque:
        raise Opaque(f"the backward pass of {min(opaque)} is once_differentiable, or works outside autograd")


def caveat(outputs: Sequence[Any]) -> str:
    """Autograd takes what a Function keeps, other than its inputs and outputs, for a constant."""
    for node in sorted(custom_nodes(outputs), key=_name):
        kept = _floats([*node.saved_tensors, *vars(node).values()])
        if any(not x.requires_grad for x in kept) or any(map(_is_array, vars(node).values())):
            return (
                f"{_name(node)} keeps tensors without a history for its backward pass, which rules out double backward"
            )
    return ""


def _floats(values: Iterable[Any]) -> list[Any]:
    """The floating-point tensors among the values, and in their tuples, lists and dicts."""
    found = []
    for value in values:
        if isinstance(value, tuple | list | dict):
            found += _floats(value.values() if isinstance(value, dict) else value)
        elif torch.is_tensor(value) and value.is_floating_point():
            found.append(value)
    return found


def _is_array(value: Any) -> bool:
    return not torch.is_tensor(value) and hasattr(value, "__array__")


def _node_of(x: Any) -> Any:
    return torch.autograd.graph.get_gradient_edge(x).node if x.requires_grad else None


def _name(node: Any) -> str:
    return type(node).__name__.removesuffix("Backward")
