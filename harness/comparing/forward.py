"""The original's forward pass as nodes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from layerdiff.adapters.program import Kind, NotModelled
from layerdiff.cases.model.dtypes import Values
from layerdiff.models.layers import Layer
from layerdiff.models.opening import OpenModel

from .closeness import ALIKE
from .formulas import AsSeen, Edit, Formula, Reckoning, one_step, recorded, wide
from .graph import LayerGraph, Node
from .port import Port
from .probes.modes import draw_in, drawn

VAST = 2**20  # elements. A view of a larger weight is taken for the weight itself.


class Dropout(Formula):
    """It takes the port's draw if the port has one at the same rate, and else the original's own."""

    def __init__(self, graph: LayerGraph, port: Port, position: int, own: Values) -> None:
        product = one_step("mul", Kind.ROUNDED, np.multiply, own.shape, 2)
        super().__init__(product.program, product.given, product.items)
        self.graph, self.port, self.position = graph, port, position
        self._own = self.factors = graph.trace.shelf.keep(own)

    def run(
        self, operands: list[Values], way: Reckoning, exact: list[Values], edit: Edit | None, memo: Any
    ) -> list[Values]:
        if "factors" not in memo:
            x, own = exact[self.position], self._own()
            theirs = draw_in(self.port, x, self.port.by_size[x.size])
            same_rate = theirs is not None and abs(theirs.max() / own.max() - 1) < ALIKE / 10
            if theirs is not None and same_rate:  # it stays, also when a probe's input hides it
                self.factors = self.graph.trace.shelf.keep(np.where(theirs, own.max(), 0))
            memo["factors"] = self.factors()
        noisy, true = ([xs[self.position], memo["factors"]] for xs in (operands, exact))
        return super().run(noisy, way, true, edit, memo)


def add_forward(
    graph: LayerGraph, port: Port, original: OpenModel, layers: Sequence[Layer], ends: Collection[int]
) -> None:
    """The layers that lead to these outputs. What no float reaches or leaves is taken as the original had it."""
    trace, needed, kept = graph.trace, set(ends), []
    for layer in reversed(layers):
        if not needed.isdisjoint(layer.outputs):
            needed.update(layer.inputs)
            kept.append(layer)
    by_chance = {number for layer in layers if layer.random for number in layer.outputs}
    for layer in reversed(kept):
        floats = any(
            trace.values[number].is_float or number in graph.maker for number in (*layer.inputs, *layer.outputs)
        )
        if (floats and not _views_weight(graph, layer)) or any(number in ends for number in layer.outputs):
            random = layer.random or not by_chance.isdisjoint(layer.inputs)
            graph.add(Node(layer, layer.inputs, layer.outputs, partial(_formula, graph, port, original, layer, random)))


def _views_weight(graph: LayerGraph, layer: Layer) -> bool:
    if len(layer.inputs) != 1 or not graph.is_weight(layer.inputs[0]):
        return False
    trace = graph.trace
    sizes = {trace.values[number].size for number in (*layer.inputs, *layer.outputs)}
    return (
        len(sizes) == 1 and min(sizes) > VAST and all(trace.operations[position].moves for position in layer.operations)
    )


def _formula(graph: LayerGraph, port: Port, original: OpenModel, layer: Layer, random: bool) -> Formula:
    trace = graph.trace
    if random and len(layer.outputs) == 1 and (y := trace.values[layer.outputs[0]]).is_float:
        for position, x in enumerate(trace.values[number] for number in layer.inputs):
            if x.is_float and x.shape == y.shape and (own := drawn(wide(x.read()), wide(y.read()))) is not None:
                return Dropout(graph, port, position, own)
    if layer.function is None or layer.random:
        return AsSeen(trace, layer, layer.opaque or "it draws random numbers")
    try:
        program = recorded(original, trace, layer)
    except NotModelled as step:
        return AsSeen(trace, layer, f"the rounding of {step} is not known")
    return Formula(program, [program.inputs[str(number)] for number in layer.inputs], range(len(layer.outputs)))
