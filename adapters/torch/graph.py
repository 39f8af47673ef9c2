"""Walking autograd's graph, and watching its custom backward passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

Watch = Callable[[Any, tuple[Any, ...], tuple[Any, ...]], None]


def reachable(roots: Iterable[Any]) -> set[Any]:
    seen = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending.extend(parent for parent, _ in node.next_functions)
    return seen


def custom_nodes(outputs: Iterable[Any]) -> list[Any]:
    """The `ctx` of each autograd.Function behind the outputs."""
    nodes = reachable(y.grad_fn for y in outputs)
    return [node for node in nodes if isinstance(node, torch.autograd.function.BackwardCFunction)]


@contextmanager
def watching(outputs: Iterable[Any], watch: Watch) -> Iterator[None]:
    """Call `watch(node, cotangents, results)` after each custom backward pass behind the outputs."""

    def watched(node: Any, apply: Any, *cotangents: Any) -> Any:
        result = apply(*cotangents)
        watch(node, cotangents, result if isinstance(result, tuple) else (result,))
        return result

    nodes = custom_nodes(outputs)
    for node in nodes:
        node.apply = partial(watched, node, node.apply)
    try:
        yield
    finally:
        for node in nodes:
            del node.apply


def needed_gradients(node: Any, results: Iterable[Any]) -> list[Any]:
    """A result comes for every argument, tensor or not. These are the ones that autograd takes."""
    return [gradient for gradient, needed in zip(results, node.needs_input_grad, strict=False) if needed]
