"""The dtypes that custom backward passes return.

Autograd casts each gradient to its primal's dtype before any hook can see it, which hides a backward pass that
computes in, and returns, the wrong one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def returned_dtypes(outputs: Iterable[Any]) -> Iterator[dict[int, Any]]:
    """During a backward pass from `outputs`, collect the wrong dtypes, by the `id` of each leaf that they flow to."""
    returned: dict[int, Any] = {}
    nodes = _reachable(y.grad_fn for y in outputs)
    custom = [node for node in nodes if isinstance(node, torch.autograd.function.BackwardCFunction)]
    for node in custom:
        node.apply = _watching(node, returned)
    try:
        yield returned
    finally:
        for node in custom:
            del node.apply


def _watching(node: Any, returned: dict[int, Any]) -> Any:
    apply = node.apply

    def watched(*cotangents: Any) -> Any:
        result = apply(*cotangents)
        # A result comes for every argument, tensor or not; an edge is live only for those that need a gradient.
        results = result if isinstance(result, tuple) else (result,)
        gradients = [gradient for gradient, needed in zip(results, node.needs_input_grad, strict=False) if needed]
        edges = [edge for edge in node.next_functions if edge[0] is not None]
        for gradient, (parent, index) in zip(gradients, edges, strict=False):
            if torch.is_tensor(gradient) and gradient.dtype != parent._input_metadata[index].dtype:
                for ancestor in _reachable([parent]):
                    if isinstance(ancestor, torch._C._functions.AccumulateGrad):
                        returned[id(ancestor.variable)] = gradient.dtype
        return result

    return watched


def _reachable(roots: Iterable[Any]) -> set[Any]:
    seen = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending.extend(parent for parent, _ in node.next_functions)
    return seen
