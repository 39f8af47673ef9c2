"""The original as a graph of formulas that starts again from the port's value wherever the two are paired.

Values are known by keys: the numbers of the original's trace, and negative ones for gradients. What is not paired
waits on disk, so that memory does not grow with depth.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from layerdiff.adapters.models.shelf import Read
from layerdiff.adapters.models.trace import Trace
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.models.layers import Layer
from layerdiff.numerics.masks import finite
from layerdiff.numerics.noise import Arithmetic

from .closeness import Estimate
from .formulas import EXACT, Edit, Formula, Reckoning, attempt, wide
from .layouts import Shape
from .port import Match

Copies = list[Values]  # one for each way, the exact one first
Rewrite = Callable[[list[Values], list[Values]], list[Values]]  # from a node's operands and results to new results

NOISY_COPIES = 4
LARGE = 2**16  # elements. The rounding of a larger weight is left to the noise of the sum that reads it.
CACHED = 2**24  # elements of weights in float64


@dataclass(eq=False)
class Node:
    layer: Layer
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    make: Callable[[], Formula]
    samples: Mapping[int, Values] = field(default_factory=dict)  # of large outputs, the flat indices that are kept

    @cached_property
    def formula(self) -> Formula:
        return self.make()

    @property
    def computes(self) -> bool:
        return not self.formula.only_moves


@dataclass(frozen=True)
class Change:
    """What a probe does to the original."""

    values: Mapping[int, Values] = field(default_factory=dict)  # in place of weights and paired values
    steps: Mapping[Node, Edit] = field(default_factory=dict)
    results: Mapping[Node, Rewrite] = field(default_factory=dict)

    def touches(self, node: Node) -> bool:
        return node in self.steps or node in self.results or any(key in self.values for key in node.inputs)


NO_CHANGE = Change()


class LayerGraph:
    def __init__(self, trace: Trace, precision: Precision) -> None:
        self.trace, self.precision = trace, precision
        self.nodes: list[Node] = []
        self.place: dict[Node, int] = {}
        self.maker: dict[int, Node] = {}
        self.shapes: dict[int, Shape] = {number: value.shape for number, value in enumerate(trace.values)}
        self.real: dict[int, Read] = {number: value.read for number, value in enumerate(trace.values)}
        self.anchors: dict[int, Match] = {}
        self.settled: set[int] = set()  # unpaired values that are never computed again
        self._stored: dict[int, list[Read]] = {}
        self._weights: dict[int, Values] = {}

    def add(self, node: Node) -> None:
        self.place[node] = len(self.nodes)
        self.nodes.append(node)
        self.maker |= dict.fromkeys(node.outputs, node)

    def is_float(self, key: int) -> bool:
        return key < 0 or self.trace.values[key].is_float

    def is_weight(self, key: int) -> bool:
        value = self.trace.values[key] if key >= 0 and key not in self.maker else None
        return value is not None and value.is_float and value.role != "input" and value.size > 1

    def has(self, key: int) -> bool:
        return key in self.anchors or key in self._stored or key not in self.maker

    def cone(self, key: int, past: Collection[int] = ()) -> list[Node]:
        """The nodes that compute it from paired values and weights, in order. It goes on `past` some of those."""
        found, waiting = {self.maker[key]}, [self.maker[key]]
        while waiting:
            for read in waiting.pop().inputs:
                stops = (read in self.anchors or read in self.settled) and read not in past
                if not stops and (maker := self.maker.get(read)) and maker not in found:
                    found.add(maker)
                    waiting.append(maker)
        return sorted(found, key=self.place.__getitem__)

    def paired(self) -> set[int]:
        """The port's values that are partners."""
        return {match.number for key, match in self.anchors.items() if key >= 0}

    def anchors_of(self, nodes: Iterable[Node]) -> list[int]:
        return list(dict.fromkeys(key for node in nodes for key in node.inputs if key in self.anchors))

    def typical(self, node: Node) -> list[Reckoning]:
        """Exact, and then noisy. Each node has noise of its own."""
        trials = range(self.place[node] * NOISY_COPIES, (self.place[node] + 1) * NOISY_COPIES)
        return [EXACT, *(Reckoning(Arithmetic(self.precision, trial)) for trial in trials)]

    def estimate(self, key: int, copies: Copies) -> Estimate:
        lost = ~np.isfinite(self.real[key]()) & np.isfinite(copies[0]) if key in self.real else np.zeros((), bool)
        return Estimate.of(copies, self.precision, lost if lost.any() else None)

    def store(self, key: int, copies: Copies) -> None:
        exact, keep = copies[0], self.trace.shelf.keep
        others = (finite(x - exact).astype(np.float32) if exact.dtype.kind == "f" else x for x in copies[1:])
        self._stored[key] = [keep(np.asarray(x)) for x in (exact, *others)]

    def stored(self, key: int) -> Estimate:
        return self.estimate(key, self._from_store(key, self.typical(self.maker[key])))

    def exact(self, key: int) -> Values:
        return self._read(key, [EXACT], NO_CHANGE)[0]

    def run(
        self, nodes: Sequence[Node], ways: Sequence[Reckoning], change: Change = NO_CHANGE, past: Collection[int] = ()
    ) -> Iterator[tuple[Node, dict[int, Copies]]]:
        """Each node with its outputs. What they read and do not make is paired, stored or a weight."""
        last = {key: node for node in nodes for key in node.inputs}
        live: dict[int, Copies] = {}
        for node in nodes:
            operands = [live.get(key) or self._read(key, ways, change) for key in node.inputs]
            live = {key: copies for key, copies in live.items() if last[key] is not node}
            made = dict(zip(node.outputs, self._compute(node, operands, ways, change), strict=True))
            del operands
            fixed = (key for key in made if key in self.anchors or key in self.settled or key in change.values)
            live |= {key: made[key] for key in (made.keys() & last.keys()) - (set(fixed) - set(past))}
            yield node, made

    def result(
        self,
        key: int,
        nodes: Sequence[Node],
        ways: Sequence[Reckoning],
        change: Change = NO_CHANGE,
        past: Collection[int] = (),
    ) -> Copies:
        return next(made[key] for _, made in self.run(nodes, ways, change, past) if key in made)

    def _compute(self, node: Node, operands: list[Copies], ways: Sequence[Reckoning], change: Change) -> list[Copies]:
        results: list[list[Values]] = []
        exact, memo = [copies[0] for copies in operands], dict[object, object]()
        for index, way in enumerate(ways):
            own = [copies[index] for copies in operands]
            run = partial(node.formula.run, own, way, exact, change.steps.get(node), memo)
            made = attempt(node.formula, run, lambda: [wide(self.real[key]()) for key in node.outputs])
            if rewrite := change.results.get(node):
                made = rewrite(own, made)
            pairs = zip(node.outputs, made, strict=True)
            results.append([self._shaped(key, y, node.samples.get(key)) for key, y in pairs])
        return [list(copies) for copies in zip(*results, strict=True)]

    def _shaped(self, key: int, y: Values, flat: Values | None) -> Values:
        if flat is not None and y.shape != flat.shape:
            return np.asarray(y.flat[flat])
        # A selection by values may pick another number of elements than in the original's own run.
        return wide(y if y.shape == self.shapes[key] else self.real[key]())

    def _read(self, key: int, ways: Sequence[Reckoning], change: Change) -> Copies:
        if key in change.values:
            x = wide(change.values[key])
        elif key in self.anchors:
            x = self.anchors[key].read()
        elif key in self._stored:
            return self._from_store(key, ways)
        else:
            x = self._weight(key)
        still = self.is_weight(key) and x.size > LARGE
        return [x if still and not way.worst else way.moved(x) for way in ways]

    def _from_store(self, key: int, ways: Sequence[Reckoning]) -> Copies:
        exact, *others = self._stored[key]
        x = exact()

        def copy(index: int, way: Reckoning) -> Values:
            if way.arithmetic is None:
                return x
            other = others[(way.arithmetic.trial if way.worst else index - 1) % len(others)]()
            if x.dtype.kind != "f":
                return other
            return np.asarray(way.moved(x) + other * way.arithmetic.noise(x, 2) if way.worst else x + other)

        return [copy(index, way) for index, way in enumerate(ways)]

    def _weight(self, key: int) -> Values:
        x = self._weights.pop(key) if key in self._weights else wide(self.real[key]())
        self._weights[key] = x
        while sum(kept.size for kept in self._weights.values()) > CACHED:
            del self._weights[next(iter(self._weights))]
        return x
