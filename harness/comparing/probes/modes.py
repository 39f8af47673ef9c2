"""One model is training and the other is not: dropout, and the statistics of a batch norm."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from layerdiff.adapters.program import Kind, Step
from layerdiff.cases.model.dtypes import Values

from ..closeness import ALIKE, MANY, apart
from ..formulas import called
from ..graph import Change, LayerGraph, Node
from ..layouts import sample
from ..port import Port
from ..stretch import Explanation, Stretch
from .functions import ROOTS, added_before_root

TRAINING = "training mode"
INNER = 64  # values inside a layer that are looked at


def drawn(x: Values, got: Values) -> Values | None:
    """The factors, each 0 or 1/(1 - p), that make `got` of x. None if there are none."""
    flat = sample(x.size, MANY)
    some, theirs = x.reshape(-1)[flat], got.reshape(-1)[flat]
    kept, dropped = (theirs != 0) & (some != 0), (theirs == 0) & (some != 0)
    if not (kept.any() and dropped.any()):
        return None
    scale = float(np.mean(ratios := theirs[kept] / some[kept]))
    scale = scale if np.ptp(ratios) < ALIKE else float(np.median(ratios))
    if not scale > 1.005 or apart(some[kept] * scale, theirs[kept]) > ALIKE / 2:
        return None
    # A rate has few digits, and a narrow dtype blurs them.
    rates = (round(1 - 1 / scale, digits) for digits in (2, 3))
    exact = (1 / (1 - rate) for rate in rates if rate < 1)
    scale = next((one for one in exact if abs(one - scale) <= np.ptp(ratios) / 2), scale)
    return np.where(got == 0, 0, scale)


def draw_in(port: Port, x: Values, numbers: Iterable[int]) -> Values | None:
    """The draw of the first of these values that is x after a dropout."""
    for number in numbers:
        value = port.trace.values[number]
        if value.is_float and value.size == x.size and np.count_nonzero(value.read()) < np.count_nonzero(x):
            for match in port.in_each_layout(number, x.shape)[:6]:
                if (factors := drawn(x, match.read())) is not None:
                    return factors
    return None


def dropout(stretch: Stretch) -> Iterator[Explanation]:
    graph, port = stretch.graph, stretch.port
    numbers = [number for number in (*stretch.sources, stretch.match.number) if not port.is_weight(number)]
    numbers = [n for n in numbers if port.trace.values[n].is_float and not port.trace.values[n].read().all()]
    for node in stretch.nodes:
        if node.layer.random:
            change = Change(results={node: lambda operands, _: [max(operands, key=np.size)]})
            yield Explanation(TRAINING, "matches without dropout, which the original applies", node, change)
    if not numbers:
        return
    for key in stretch.anchors:
        if (factors := draw_in(port, x := graph.exact(key), numbers)) is not None:
            node = _dropout_before(graph, graph.maker.get(key) or stretch.reader(key))
            yield Explanation(TRAINING, _words(factors), node, Change({key: x * factors}))
    for node in sorted(stretch.nodes, key=lambda node: not _is_dropout(node)):
        for index, key in enumerate(node.outputs):
            if graph.is_float(key) and (factors := draw_in(port, graph.exact(key), numbers)) is not None:
                change = Change(results={node: partial(_dropped, index, factors)})
                yield Explanation(TRAINING, _words(factors), node, change)
    sizes = {port.trace.values[number].size for number in numbers}
    for node in stretch.nodes:
        for step, y in _inner(stretch, node, sizes):
            if (factors := draw_in(port, y, numbers)) is not None:
                yield Explanation(TRAINING, _words(factors), node, Change(steps={node: partial(_after, step, factors)}))


def _inner(stretch: Stretch, node: Node, sizes: set[int]) -> list[tuple[Step, Values]]:
    """The values within it that have one of these sizes, the largest first."""
    program, found = node.formula.program, []
    steps = [step for step in program.steps if step.varies and np.prod(program.shape(step.results[0])) in sizes]
    chosen = {step.results for step in sorted(steps, key=lambda step: -np.prod(program.shape(step.results[0])))[:INNER]}

    def look(step: Step, operands: list[Values]) -> None:
        if step.results in chosen and step.kind is not Kind.WRITE and (y := step.run(*operands)[0]).dtype.kind == "f":
            found.append((step, np.array(y)))

    stretch.watch(node, look)
    return found[::-1]


def _dropped(index: int, factors: Values, _: list[Values], results: list[Values]) -> list[Values]:
    return [y * factors if position == index else y for position, y in enumerate(results)]


def _after(step: Step, factors: Values, one: Step, operands: list[Values]) -> list[Values] | None:
    return _dropped(0, factors, operands, list(one.run(*operands))) if one is step else None


def _words(factors: Values) -> str:
    return f"matches with dropout at a rate of {1 - 1 / factors.max():.3g}"


def _is_dropout(node: Node) -> bool:
    return "drop" in f"{node.layer.op} {node.layer.kind}".lower()


def _dropout_before(graph: LayerGraph, node: Node) -> Node:
    """A resting dropout that only views or copies separate from this node, or else the node."""
    one: Node | None = node
    while one and not _is_dropout(one) and not one.computes:
        one = graph.maker.get(one.inputs[0]) if one.inputs else None
    return one if one and _is_dropout(one) else node


def statistics(stretch: Stretch) -> Iterator[Explanation]:
    graph = stretch.graph
    for node in stretch.nodes:
        vectors = [key for key in node.inputs if graph.is_weight(key) and graph.trace.values[key].role != "parameter"]
        data = [key for key in node.inputs if graph.is_float(key) and not graph.is_weight(key) and graph.shapes[key]]
        if not data or node.formula.names.isdisjoint(ROOTS):
            continue
        x = max(map(graph.exact, data), key=np.size)
        for mean, variance in itertools.permutations(vectors, 2):
            stored, spread = graph.exact(mean), graph.exact(variance)
            if stored.shape != spread.shape or (spread < 0).any():
                continue
            for axis in (axis for axis, length in enumerate(x.shape) if length == stored.size):
                rows = np.moveaxis(x, axis, 0).reshape(stored.size, -1)
                values = {mean: rows.mean(1).reshape(stored.shape), variance: rows.var(1).reshape(stored.shape)}
                words = "matches with the statistics of the batch, where the original uses its stored ones"
                yield Explanation(TRAINING, words, node, Change(values))
            if node.formula.has(Kind.REDUCE):
                edit = partial(_with_stored, stored, spread + added_before_root(stretch, node))
                words = "matches with the stored statistics, where the original uses those of the batch"
                yield Explanation(TRAINING, words, node, Change(steps={node: edit}))


def _with_stored(mean: Values, variance: Values, step: Step, operands: list[Values]) -> list[Values] | None:
    if called(step) in ROOTS and operands[0].size == variance.size:
        return list(step.run(variance.reshape(operands[0].shape)))
    if called(step) == "sub" and len(operands) == 2 and operands[0].size > operands[1].size == mean.size:
        return list(step.run(operands[0], mean.reshape(operands[1].shape)))
    return None
