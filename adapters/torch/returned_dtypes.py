"""The dtypes that custom backward passes return.

Autograd casts each gradient to its primal's dtype before any hook can see it, which hides a backward pass that
computes in, and returns, the wrong one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .graph import needed_gradients, reachable, watching


@contextmanager
def returned_dtypes(outputs: Iterable[Any]) -> Iterator[dict[int, Any]]:
    """During a backward pass from `outputs`, collect the wrong dtypes, by the `id` of each leaf that they flow to."""
    returned: dict[int, Any] = {}

    def watch(node: Any, cotangents: Any, results: Any) -> None:
        edges = [edge for edge in node.next_functions if edge[0] is not None]
        for gradient, (parent, index) in zip(needed_gradients(node, results), edges, strict=False):
            if torch.is_tensor(gradient) and gradient.dtype != parent._input_metadata[index].dtype:
                for ancestor in reachable([parent]):
                    if isinstance(ancestor, torch._C._functions.AccumulateGrad):
                        returned[id(ancestor.variable)] = gradient.dtype

    with watching(outputs, watch):
        yield returned
