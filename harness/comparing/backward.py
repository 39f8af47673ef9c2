"""The original's backward pass as further nodes, which read the forward values that the two models share.

A gradient's partner is the port's gradient of its value's partner. Those of the inputs and the weights must match.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import partial, reduce

import numpy as np

from layerdiff.adapters.program import Kind, NotModelled
from layerdiff.cases.model.dtypes import Values
from layerdiff.models.opening import OpenModel

from .closeness import MANY, apart
from .formulas import AsSeen, Formula, one_step, recorded, wide
from .forward import Dropout
from .graph import Node
from .layouts import Layout, sample
from .partners import Partners
from .pieces import WHOLE, Piece, cover, equals
from .port import Match


class Backward:
    def __init__(self, partners: Partners, original: OpenModel) -> None:
        self.partners, self.graph, self.port, self.original = partners, partners.graph, partners.port, original
        self.of: dict[int, int] = {}  # the value whose whole gradient each key is
        self.skipped: dict[Node, str] = {}  # the forward nodes that have no backward one, and why
        self.unpaired: list[int] = []  # the parameters whose gradient has no partner
        self._keys = itertools.count(-1, -1)
        self._parts: defaultdict[int, list[int | None]] = defaultdict(list)  # None for one that cannot be computed
        self._samples: dict[int, Values] = {}
        self._weights = [number for number in range(len(self.port.trace.values)) if self.port.is_weight(number)]
        self._firsts = {match.number: key for key, match in sorted(self.graph.anchors.items(), reverse=True)}

    def build(self, start: Mapping[int, Values], blamed: Collection[Node], misread: Collection[int]) -> None:
        """The `misread` values of the port feed a difference, which may send them any gradient."""
        graph, reached = self.graph, self.graph.trace.cotangents
        forward = list(graph.nodes)
        graph.settled.update(key for key in graph.maker if key not in graph.anchors)
        for number, dy in start.items():
            self._parts[number].append(key := self._key(number))
            graph.real[key] = dy.copy
        for number in self._firsts.keys() & misread:
            self._parts[self._firsts[number]].append(None)
        readers = Counter(number for node in forward for number in node.inputs)
        for node in reversed(forward):
            dys = {index: self._total(n, node) for index, n in enumerate(node.outputs) if self._parts[n]}
            wanted = [number for number in node.inputs if number in reached and graph.is_float(number)]
            if dys and wanted:
                why = "its forward pass differs or was not judged" if node in blamed else self._add(node, dys, wanted)
                if why:
                    self.skipped[node] = why
                    for number in wanted:
                        self._parts[number].append(None)
            readers.subtract(node.inputs)
            for number in wanted:
                if not readers[number] and number not in graph.maker and self._parts[number]:
                    self._total(number, node)

    def _key(self, number: int) -> int:
        key, value = next(self._keys), self.graph.trace.values[number]
        if number not in self.graph.maker and value.size > MANY and number not in self._samples:
            filled = np.flatnonzero(self.graph.trace.cotangents[number]())  # an embedding's is mostly zeros
            flat = sample(value.size, MANY // 4), filled[sample(filled.size, MANY // 4)]
            self._samples[number] = np.unique(np.concatenate(flat))
        self.graph.shapes[key] = self._samples[number].shape if number in self._samples else value.shape
        return key

    def _add(self, node: Node, dys: Mapping[int, int | None], wanted: list[int]) -> str:
        """Returns why it cannot be added, if so."""
        known = {index: key for index, key in dys.items() if key is not None}
        if len(known) < len(dys):
            return "the gradient that reaches it could not be paired"
        if isinstance(node.formula, AsSeen):
            return node.formula.why
        if isinstance(node.formula, Dropout):
            wanted, factors = [node.inputs[node.formula.position]], node.formula.factors
            formula = one_step("mul", Kind.ROUNDED, lambda dy: dy * factors(), self.graph.shapes[wanted[0]], 1)
            inputs = tuple(known.values())
        else:
            try:
                program = recorded(self.original, self.graph.trace, node.layer, wanted)
            except NotModelled as step:
                return f"the rounding of {step} is not known"
            given = [*(program.inputs[str(n)] for n in node.inputs), *map(program.cotangents.get, known)]
            if not (wanted := [number for number in wanted if str(number) in program.gradients]):
                return ""
            program.outputs = []
            program.prune()
            formula, inputs = Formula(program, given, list(map(str, wanted))), (*node.inputs, *known.values())
        keys = {number: self._key(number) for number in wanted}
        samples = {key: self._samples[number] for number, key in keys.items() if number in self._samples}
        self.graph.add(Node(node.layer, inputs, tuple(keys.values()), lambda: formula, samples))
        for number, key in keys.items():
            self._parts[number].append(key)
        return ""

    def _total(self, number: int, node: Node) -> int | None:
        """The key of a value's whole gradient. If a part of it is not known, the walk goes on from the port's."""
        graph, parts = self.graph, self._parts[number]
        known = [key for key in parts if key is not None]
        anchor = graph.anchors.get(number)
        if len(known) < len(parts):
            # A copy of an earlier value has only a share of their partner's gradient.
            if anchor is None or self._firsts[anchor.number] != number or number not in graph.maker:
                return None
            graph.anchors[key := self._key(number)] = self._theirs(number, anchor)
            return key
        key = known[0]
        if len(known) > 1:
            key = self._key(number)
            add = partial(one_step, "add", Kind.ADD, lambda *xs: reduce(np.add, xs), graph.shapes[key], len(known))
            last = next((graph.maker[part] for part in reversed(known) if part in graph.maker), node)
            samples = {key: self._samples[number]} if number in self._samples else {}
            graph.add(Node(last.layer, tuple(known), (key,), add, samples))
        if key in graph.maker:
            self.of[key] = number
            if read := graph.trace.cotangents.get(number):
                graph.real[key] = lambda: self._sampled(number, read())
            self._name(key, number, anchor, node)
        return key

    def _name(self, key: int, number: int, anchor: Match | None, node: Node) -> None:
        partners, value = self.partners, self.graph.trace.values[number]
        if anchor and (value.role != "input" or anchor.number in self.port.trace.cotangents):
            partners.named[key] = lambda: [self._theirs(number, anchor)]
            partners.required.update([key] if value.role == "input" else [])
        elif self.graph.is_weight(number):
            if matches := self._of_weight(number, node):
                partners.named[key] = lambda: matches
                partners.required.add(key)
            else:
                self.unpaired.append(number)

    def _theirs(self, number: int, anchor: Match) -> Match:
        """Zeros if no gradient reached it."""
        shape, read = self.graph.shapes[number], self.port.trace.cotangents.get(anchor.number)
        arranged = (lambda: anchor.layout(read())) if read else partial(np.zeros, shape)
        return Match(anchor.number, anchor.layout, lambda: self._sampled(number, arranged()))

    def _sampled(self, number: int, x: Values) -> Values:
        return wide(x.flat[self._samples[number]] if number in self._samples else x)

    def _of_weight(self, number: int, reader: Node) -> list[Match]:
        """The port's gradients of the weights that equal it, and their sum, which is right if it alone is tied."""
        port, x = self.port, self.graph.real[number]()
        learning = [n for n in self._weights if n in port.trace.cotangents or port.trace.values[n].role == "parameter"]
        if x.min() == x.max():
            blocks = {WHOLE: self._beside(reader, learning, x)}
        else:
            blocks = cover(port, learning, x, self.graph.precision)
        if not all(blocks.values()):
            return []
        shape, axis = x.shape, next(iter(blocks)).axis

        def gradient(piece: Piece) -> Values:
            read = port.trace.cotangents.get(piece.number)
            return piece.of(read() if read else np.zeros(port.trace.values[piece.number].shape, np.float32))

        def joined(choice: list[list[Piece]]) -> Match:
            parts = [reduce(np.add, map(gradient, pieces)) for pieces in choice]
            whole = parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
            read = self.graph.trace.shelf.keep(self._sampled(number, whole))
            return Match(choice[0][0].number, Layout(shape, tuple(range(len(shape))), shape), read)

        count = max(map(len, blocks.values()))
        choices = [[[own[turn % len(own)]] for own in blocks.values()] for turn in range(count)]
        return [joined(choice) for choice in choices + [list(blocks.values())] * (count > 1)]

    def _beside(self, reader: Node, numbers: list[int], x: Values) -> list[Piece]:
        """A fresh norm's weight is known not by its values but by its place, if the port has as many like it there."""
        graph = self.graph
        end = next((key for key in reader.outputs if key in graph.anchors), None)
        if end is None or x.squeeze().ndim > 1:
            return []
        port, anchor = self.port, graph.anchors[end]
        # Such a weight may change nothing, and then the partner is a value just before it.
        own, near = port.trace.values[anchor.number].read().reshape(-1), set[int]()
        for number in [n for n in port.by_size[own.size] if n >= anchor.number][:4]:
            if apart(own, port.trace.values[number].read()) <= graph.precision.eps:
                near.update(port.sources(number, graph.paired()))
        theirs = equals(port, [number for number in numbers if number in near], x, graph.precision)
        theirs = [piece for piece in theirs if piece.block == WHOLE]
        alike = sum(graph.is_weight(key) and np.array_equal(graph.real[key](), x) for key in reader.inputs)
        return theirs if len(theirs) == alike else []
