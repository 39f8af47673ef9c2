"""A call at other sizes, at which a program with dynamic shapes is compiled before it gets the call itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..call import Call, Tensor

Shapes = Mapping[str, tuple[int, ...]]

HALVED = 16  # from this length on the other size is smaller, so that a program meets sizes on both sides of its own
ROOM = 50_000  # elements that any call may grow to. A larger one may double.


def other_sizes(call: Call, works: Callable[[Call], bool]) -> Shapes:
    """The shapes that differ, with as many lengths changed as leave a call that `works`.

    Compilers take 0 and 1 for constants, and equal lengths for one. So those stay, and these change together.
    """
    own = {name: x.values.shape for name, x in call.tensors.items() if x}
    lengths = list(dict.fromkeys(n for shape in own.values() for n in shape if n > 1))
    axes = [(name, axis) for name, shape in own.items() for axis in range(len(shape))]
    groups = [(n, [(name, axis) for name, axis in axes if own[name][axis] == n]) for n in lengths]
    # Where they cannot, as when a batch happens to be as long as a window, the input's axes are tried alone.
    groups += [(n, [(name, axis)]) for name, shape in list(own.items())[:1] for axis, n in enumerate(shape) if n > 1]
    shapes, most = own, max(2 * _elements(own), ROOM)
    for length, group in groups:
        taken = {*lengths, *(n for shape in shapes.values() for n in shape)}
        # A multiple keeps what divides the length, such as a number of heads.
        others = [n for n in (length // 2 * (length >= HALVED), 2 * length, 3 * length, 5 * length) if n]
        other = next((n for n in others if n not in taken), 0)
        if other and all(shapes[name][axis] == length for name, axis in group):
            tried = {k: tuple(other if (k, i) in group else n for i, n in enumerate(s)) for k, s in shapes.items()}
            if _elements(tried) <= most and works(at_sizes(call, tried)):
                shapes = tried
    return {name: shape for name, shape in shapes.items() if shape != own[name]}


def at_sizes(call: Call, shapes: Shapes) -> Call:
    """Without its backward pass, but asking for the same gradients."""

    def resized(name: str, x: Tensor) -> Tensor:
        return replace(x, values=np.resize(x.values, shapes[name])) if name in shapes else x

    tensors = {name: x and resized(name, x) for name, x in call.tensors.items()}
    tangents = {name: resized(name, t) for name, t in call.tangents.items()}
    return replace(call, tensors=tensors, cotangents=(), tangents=tangents)


def _elements(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))
