"""The graphs that compilers fuse. A pattern fixes how its links are wired and how their shapes fit.

It leaves their constants free, such as an axis, a factor or an eps: those are what a compiler's matcher overlooks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.declare.draw import Draw, Shape

from .chain_wiring import WIRING

# From a link's draw and its input's shape, and the shapes of the tensors so far: its options and shapes.
Fit: TypeAlias = Callable[[Draw, Shape, dict[str, Shape]], tuple[dict[str, Any], dict[str, Shape]]]


@dataclass(frozen=True)
class PatternLink:
    """One link of a pattern. Unless it is fitted or is wiring, any op of the same family may stand there too."""

    ops: tuple[str, ...] = ()  # the usual ones
    fit: Fit | None = None
    ranks: tuple[int, ...] = ()  # of its input, where it is the first link
    reads: dict[str, int | None] = field(default_factory=dict)  # values, by tensor. None is a tensor of its own.

    @property
    def family(self) -> str:
        """Nothing, if only the usual ops will do."""
        family = OPS[self.ops[0]].family
        return "" if self.fit or family in (WIRING, "linear") else family

    def takes(self, name: str) -> bool:
        return name in self.ops or OPS[name].family == self.family


def _keys(d: Draw, shape: Shape, earlier: dict[str, Shape]) -> tuple[dict[str, Any], dict[str, Shape]]:
    keys = (*shape[:-2], 1 + d.size("other", -2, longest=300), *shape[-1:])
    return {"transpose_x": False, "transpose_other": True}, {"other": keys}


def _values(d: Draw, shape: Shape, earlier: dict[str, Shape]) -> tuple[dict[str, Any], dict[str, Shape]]:
    values = (*shape[:-2], *shape[-1:], *earlier["x"][-1:])
    return {"transpose_x": False, "transpose_other": False}, {"other": values}


def _square(d: Draw, shape: Shape, earlier: dict[str, Shape]) -> tuple[dict[str, Any], dict[str, Shape]]:
    return {}, {"weight": shape[-1:] * 2}


def _like_the_gate(d: Draw, shape: Shape, earlier: dict[str, Shape]) -> tuple[dict[str, Any], dict[str, Shape]]:
    return {}, {"weight": next(own for name, own in earlier.items() if name.startswith("weight"))}


def _same_size(d: Draw, shape: Shape, earlier: dict[str, Shape]) -> tuple[dict[str, Any], dict[str, Shape]]:
    side = d.choice("the kernel", (1, 3))
    options = {"stride": 1, "dilation": 1, "groups": 1, "padding": side // 2}
    return options, {"weight": (*shape[-3:-2] * 2, side, side)}


def _join(op: str, other: int | None = None) -> PatternLink:
    return PatternLink((op,), reads={"other": other})


_SCORES = PatternLink(("batched_matmul",), _keys, ranks=(4,))
_MIX = PatternLink(("batched_matmul",), _values)
_SCALAR, _TRANSPOSE = PatternLink(("rescale",), ranks=(4, 4, 3, 2)), PatternLink(("transpose",))
_SOFTMAX, _TANH, _SIGMOID = PatternLink(("softmax",)), PatternLink(("tanh",)), PatternLink(("sigmoid",))
_ACTIVATION = PatternLink(("relu", "gelu", "gelu_tanh", "silu", "tanh", "sigmoid", "leaky_relu", "elu", "relu6"))
_LINEAR, _PRODUCT = PatternLink(("linear",)), PatternLink(("batched_matmul",), ranks=(2, 2, 3))
_BRANCH = PatternLink(("linear",), _like_the_gate, reads={"x": 0})
_SQUARE = PatternLink(("linear",), _square, ranks=(2, 3))
_CONV, _SAME_CONV = PatternLink(("conv2d",)), PatternLink(("conv2d",), _same_size, ranks=(4,))
_BATCH_NORM, _NORM = PatternLink(("batch_norm",)), PatternLink(("layer_norm", "rms_norm"))

PATTERNS: dict[str, tuple[PatternLink, ...]] = {
    "attention": (_SCORES, _SCALAR, _SOFTMAX, _MIX),
    "masked attention": (_SCORES, _SCALAR, _join("add"), _SOFTMAX, _MIX),
    "attention with a soft cap": (_SCORES, _SCALAR, _TANH, _SCALAR, _SOFTMAX, _MIX),
    "softmax with a temperature": (_SCALAR, _SOFTMAX),
    "product, bias and activation": (_PRODUCT, _join("add"), _ACTIVATION),
    "scaled product and bias": (_PRODUCT, _SCALAR, _join("add")),
    "transposed product": (_TRANSPOSE, _PRODUCT, _TRANSPOSE),
    "residual dense layer": (_SQUARE, _ACTIVATION, _join("add", 0)),
    "gated dense layer": (_LINEAR, _ACTIVATION, _BRANCH, _join("multiply", 2)),
    "convolution, batch norm and activation": (_CONV, _BATCH_NORM, _ACTIVATION),
    "residual block": (_SAME_CONV, _BATCH_NORM, _join("add", 0), _ACTIVATION),
    "convolution, sum and activation": (_CONV, _join("add"), _ACTIVATION),
    "residual and norm": (_SQUARE, _join("add", 0), _NORM),
    "norm between transposes": (_TRANSPOSE, _NORM, _TRANSPOSE),
    "swish, written out": (_SCALAR, _SIGMOID, _join("multiply", 0)),
    "mish, written out": (PatternLink(("softplus",)), _TANH, _join("multiply", 0)),
}  # fmt: skip


def places_of(names: Sequence[str]) -> list[PatternLink]:
    """For each link, its place in the pattern that these follow, perhaps with one link of wiring more."""
    spare = [number for number, name in enumerate(names, 1) if OPS[name].family == WIRING]
    for extra in (0, *spare):
        numbers = [number for number in range(1, len(names) + 1) if number != extra]
        for pattern in PATTERNS.values():
            if _follow([names[number - 1] for number in numbers], pattern):
                values, places = [0, *numbers], dict(zip(numbers, pattern, strict=True))
                moved = {
                    number: replace(place, reads={name: n and values[n] for name, n in place.reads.items()})
                    for number, place in places.items()
                }
                return [moved.get(number, PatternLink()) for number in range(1, len(names) + 1)]
    return [PatternLink()] * len(names)


def wired(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The patterns that are these ops with wiring put between them."""
    for pattern in PATTERNS.values():
        layers = [place for place in pattern if OPS[place.ops[0]].family != WIRING]
        if len(layers) < len(pattern) and _follow(names, layers):
            own = iter(names)
            yield tuple(next(own) if place in layers else place.ops[0] for place in pattern)


def _follow(names: Sequence[str], places: Sequence[PatternLink]) -> bool:
    return len(names) == len(places) and all(map(PatternLink.takes, places, names))
