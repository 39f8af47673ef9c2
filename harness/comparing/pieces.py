"""Find a weight among the port's, which may be transposed, fused with others or split into its gates."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from layerdiff.cases.model.dtypes import Precision, Values

from .closeness import same_weights
from .layouts import Layout, Shape, layouts, sample
from .port import Port

COUNTS = (2, 3, 4)  # of the blocks of a fused weight
FIRST_LOOK = 32  # elements


@dataclass(frozen=True)
class Block:
    """One of `count` equal parts along an axis. With a count of 1 it is the whole."""

    axis: int = 0
    count: int = 1
    index: int = 0

    def __call__(self, x: Values) -> Values:
        """A view."""
        return x if self.count == 1 else np.split(x, self.count, self.axis)[self.index]

    def shape(self, whole: Shape) -> Shape:
        return tuple(n // self.count if axis == self.axis else n for axis, n in enumerate(whole))


WHOLE = Block()


@dataclass(frozen=True)
class Piece:
    """A block of one of the port's weights, in the original's layout."""

    number: int
    block: Block
    layout: Layout

    def of(self, x: Values) -> Values:
        """Of that weight's values, or of its gradient."""
        return self.layout(self.block(x))


def splits(shape: Shape) -> Iterator[list[Block]]:
    """The whole, and then each way to cut it into gates or projections."""
    yield [WHOLE]
    for count in COUNTS:
        for axis in dict.fromkeys((0, len(shape) - 1)) if shape else ():
            if shape[axis] % count == 0:
                yield [Block(axis, count, index) for index in range(count)]


def pieces(port: Port, numbers: Iterable[int], shape: Shape, *, cut: bool = True) -> Iterator[Piece]:
    """All that have this many elements, in each layout."""
    size = math.prod(shape)
    for number in numbers:
        value = port.trace.values[number]
        for blocks in splits(value.shape) if value.size in (size * count for count in (1, *COUNTS)) else ():
            if value.size == size * len(blocks) and (cut or len(blocks) == 1):
                for block in blocks:
                    yield from (Piece(number, block, way) for way in layouts(block.shape(value.shape), shape))


def equals(port: Port, numbers: Iterable[int], x: Values, precision: Precision) -> list[Piece]:
    """The pieces that hold these values, each in one layout."""
    flat, found = sample(x.size, FIRST_LOOK), dict[tuple[int, Block], Piece]()
    some, number, theirs = x.flat[flat], -1, x
    for piece in pieces(port, numbers, x.shape):
        if piece.number != number:
            number, theirs = piece.number, port.trace.values[piece.number].read()
        near = same_weights(some, piece.block(theirs).flat[piece.layout.positions(flat)], precision)
        if near and (piece.number, piece.block) not in found:
            many = sample(x.size, 2**16)
            if same_weights(x.flat[many], piece.block(theirs).flat[piece.layout.positions(many)], precision):
                found[piece.number, piece.block] = piece
    return list(found.values())


def cover(port: Port, numbers: list[int], x: Values, precision: Precision) -> dict[Block, list[Piece]]:
    """The split of x of which the port has the largest share, with the pieces that each block equals."""
    best: dict[Block, list[Piece]] = {WHOLE: []}
    for blocks in splits(x.shape):
        if x.size // len(blocks) > 1:
            found = {block: equals(port, numbers, block(x), precision) for block in blocks}
            if np.mean([bool(one) for one in found.values()]) > np.mean([bool(one) for one in best.values()]):
                best = found
            if all(best.values()):
                break
    return best
