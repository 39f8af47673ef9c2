"""Put the weights that the port really uses in the place of the original's, and see what they are."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from layerdiff.cases.model.dtypes import Values

from ..closeness import OUTLIER, same_weights
from ..graph import Change
from ..pieces import COUNTS, WHOLE, Block, Piece, cover, equals, pieces, splits
from ..stretch import Explanation, Stretch
from .weights import NOT_LOADED, PERMUTED, TRANSPOSED, block_words, in_order, transpositions, with_weights

LAYOUTS = 24  # all that a kernel of four axes has


@dataclass(frozen=True)
class MissingBlock:
    """A block of one of the original's weights that the port does not have."""

    key: int
    block: Block


Choice = Mapping[MissingBlock, Piece | float]  # a number fills the slot. One that is left out keeps its values.


def from_the_port(stretch: Stretch) -> Iterator[Explanation]:
    search = _Loader(stretch)
    if search.options and (choice := search.best()) and (values := search.needed(choice)):
        yield _named(stretch, values)


class _Loader:
    def __init__(self, stretch: Stretch) -> None:
        self.stretch, self.graph, self.port = stretch, stretch.graph, stretch.port
        self.numbers = [number for number in stretch.sources if self.port.is_weight(number)]
        self.theirs = {number: self.port.trace.values[number].read() for number in self.numbers}
        self.taken = {n: np.zeros(x.shape, bool) for n, x in self.theirs.items()}
        self.enough = min(OUTLIER * stretch.estimate.noise, stretch.apart / 4)
        absent = {key: blocks for key in stretch.weights if (blocks := self._absent(key))}
        self.options = {slot: self._spare(slot) for key, blocks in absent.items() for slot in self._slots(key, blocks)}

    def best(self) -> Choice:
        """The nearest of the natural choices, improved slot by slot while that helps."""
        choice, distance = dict[MissingBlock, Piece | float](), self.stretch.apart
        for start in self._natural():
            if (found := self._distance(start)) < distance:
                choice, distance = start, found
            if distance <= self.enough or self.stretch.exhausted:
                return choice
        improved = any(self.options.values())
        while improved:
            improved = False
            for slot, spare in self.options.items():
                rest = {other: one for other, one in choice.items() if other != slot}
                fillings: list[Piece | float] = [*spare, 0.0, 1.0]
                for other in [rest, *(rest | {slot: one} for one in fillings)]:
                    if other != choice and (found := self._distance(other)) < 0.999 * distance:
                        choice, distance, improved = other, found, True
                    if distance <= self.enough or self.stretch.exhausted:
                        return choice
        return choice

    def needed(self, choice: Choice) -> dict[int, Values]:
        """The changed weights, without those that make no difference."""
        values, distance = self._values(choice), self._distance(choice)
        for key in list(values) if distance <= self.stretch.apart / 2 else ():
            rest = {other: x for other, x in values.items() if other != key}
            if rest and self.stretch.distance(Change(rest)) <= 1.5 * distance:
                values = rest
        return values

    def _absent(self, key: int) -> list[Block]:
        """Two biases may be there as their sum."""
        graph, x = self.graph, self.graph.exact(key)
        found = cover(self.port, self.numbers, x, graph.precision)
        if x.ndim == 1 and not all(found.values()):
            siblings = (k for k in self.stretch.reader(key).inputs if k != key and graph.is_weight(k))
            for other in (graph.exact(k) for k in siblings if graph.shapes[k] == x.shape):
                summed = cover(self.port, self.numbers, x + other, graph.precision)
                if any(summed.values()):
                    found = {
                        b: own or equals(self.port, self.numbers, b(x), graph.precision) for b, own in summed.items()
                    }
                    break
        for piece in (own[0] for own in found.values() if own and np.ptp(x)):
            piece.block(self.taken[piece.number])[...] = True
        return [block for block, own in found.items() if not own or not np.ptp(x)]

    def _slots(self, key: int, blocks: list[Block]) -> list[MissingBlock]:
        """A weight that is missing altogether is cut as the port's spare ones are."""
        if blocks != [WHOLE]:
            return [MissingBlock(key, block) for block in blocks]
        shape, sizes = self.graph.shapes[key], {x.size for n, x in self.theirs.items() if not self.taken[n].all()}
        ways = [way for way in splits(shape) if np.prod(way[0].shape(shape)) in sizes]
        # Gates and projections lie along the longer axis.
        ways.sort(key=lambda way: (len(way) > 1, -shape[way[0].axis], not self._fits(way[0].shape(shape))))
        exact = [way for way in ways if self._fits(way[0].shape(shape))]
        return [MissingBlock(key, block) for block in (exact or ways or [[WHOLE]])[0]]

    def _fits(self, shape: tuple[int, ...]) -> bool:
        spare = (x.squeeze().shape for n, x in self.theirs.items() if not self.taken[n].all())
        return sorted(n for n in shape if n > 1) in map(sorted, spare)

    def _spare(self, slot: MissingBlock) -> list[Piece]:
        shape = slot.block.shape(self.graph.shapes[slot.key])
        found = [one for one in pieces(self.port, self.numbers, shape) if not one.block(self.taken[one.number]).all()]
        # A block of a matrix is no vector.
        found = [one for one in found if one.block == WHOLE or len(shape) > 1 or self._is_stack(one, shape)]
        return sorted(found, key=lambda one: one.block != WHOLE)

    def _is_stack(self, piece: Piece, shape: tuple[int, ...]) -> bool:
        return piece.block(self.theirs[piece.number]).squeeze().shape == shape

    def _natural(self) -> Iterator[dict[MissingBlock, Piece | float]]:
        """Each slot takes the next spare piece, all in their n-th layout. Any that is left over is zero."""
        used: set[tuple[int, Block]] = set()
        given: dict[MissingBlock, list[Piece]] = {}
        for slot, spare in self.options.items():
            free = [one for one in spare if (one.number, one.block) not in used and (one.number, WHOLE) not in used]
            given[slot] = [one for one in free if (one.number, one.block) == (free[0].number, free[0].block)]
            used.update((one.number, one.block) for one in given[slot])
        for turn in range(min(max(map(len, given.values())), LAYOUTS) or 1):
            for vectors_too in (False, True) if turn else (False,):
                choice: dict[MissingBlock, Piece | float] = {}
                for slot, ways in given.items():
                    is_matrix = len(self.graph.shapes[slot.key]) > 1
                    if ways:
                        choice[slot] = ways[turn % len(ways) if is_matrix or vectors_too else 0]
                    elif not is_matrix and any(given.values()):
                        choice[slot] = 0.0
                if choice:
                    yield choice

    def _values(self, choice: Choice) -> dict[int, Values]:
        values = {key: self.graph.exact(key).copy() for key in dict.fromkeys(slot.key for slot in choice)}
        for slot, one in choice.items():
            slot.block(values[slot.key])[...] = one.of(self.theirs[one.number]) if isinstance(one, Piece) else one
        return values

    def _distance(self, choice: Choice) -> float:
        return self.stretch.distance(Change(self._values(choice)))


def _named(stretch: Stretch, values: dict[int, Values]) -> Explanation:
    """By what the port's weights are to the original's."""
    graph, precision = stretch.graph, stretch.graph.precision
    own = {key: graph.exact(key) for key in values}
    other = [key for key, x in values.items() if not same_weights(np.sort(own[key], None), np.sort(x, None), precision)]
    if other:
        fills = {"zeros" if not values[key].any() else "ones" if (values[key] == 1).all() else "" for key in other}
        words = " and ".join(sorted(fills)) if all(fills) else "the port's own, different values"
        named = with_weights(stretch, NOT_LOADED, f"matches with {words} for {{}}", {key: values[key] for key in other})
        return Explanation(named.reason, named.words, named.node, Change(values), weights=tuple(values))
    key, x = next(iter(values.items()))
    for words, turned in transpositions(own[key]):
        if same_weights(turned, x, precision):
            return with_weights(stretch, TRANSPOSED, f"matches with {{}} {words}", values)
    for count, axis in itertools.product(COUNTS, (0, -1)):
        for order in itertools.permutations(range(count)) if x.shape[axis] % count == 0 else ():
            if same_weights(in_order(own[key], order, axis), x, precision):
                return with_weights(stretch, *block_words(stretch, key, order), values)
    return with_weights(
        stretch, PERMUTED, "matches with the port's {}, which has the same values in another order", values
    )
