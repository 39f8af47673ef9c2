"""The layer is the same, but the port hands it something else."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from layerdiff.adapters.program import Kind
from layerdiff.cases.model.dtypes import Values

from ..closeness import OUTLIER, RELATED, Estimate, apart, rms
from ..graph import Change, LayerGraph
from ..result import shown
from ..stretch import Explanation, Stretch

MOST = 12  # of the port's values that are tried as an input


def in_the_ports_order(stretch: Stretch) -> Iterator[Explanation]:
    """As after flattening channels-last maps for weights that were trained on channels-first ones."""
    graph = stretch.graph
    for key in stretch.anchors:
        own, reader = graph.exact(key), stretch.reader(key)
        for match in stretch.port.in_each_layout(graph.anchors[key].number, own.shape)[:MOST]:
            if match.layout == graph.anchors[key].layout:
                continue
            x = match.read()
            products = (one for one in stretch.nodes if one.formula.has(Kind.PRODUCT))
            node = next((one for one in products if any(map(graph.is_weight, one.inputs))), None)
            rows = (len(x), -1) if node is not reader else (-1, x.shape[-1])
            if node and x.ndim > 1 and np.array_equal(np.sort(x.reshape(rows)), np.sort(own.reshape(rows))):
                words = "matches with its input features in the port's order, for which the weight was not reordered"
                yield Explanation("permuted weight", words, node, Change({key: x}))
            else:
                maker = graph.maker.get(key)
                node = maker if maker and not maker.computes else reader
                words = "matches with the elements in another order, as from a reshape in place of a transposition"
                yield Explanation("layout", words, node, Change({key: x}))


def goes_on(stretch: Stretch) -> Iterator[Explanation]:
    """The port has an output of the original's, but returns something that it makes from that, such as a softmax."""
    port, node = stretch.port, stretch.nodes[-1]
    if stretch.key in stretch.partners.required and (own := port.find(stretch.estimate)):
        steps = [step for step in stretch.port_steps if step.results[0] > own.number and not step.moves]
        if steps and own.number in stretch.sources:
            names = ", ".join(list(dict.fromkeys(step.name for step in steps))[:3])
            words = f"the port has this value too, and then takes further steps: {names}"

            def as_the_port(_: list[Values], results: list[Values]) -> list[Values]:
                return [stretch.got if key == stretch.key else y for key, y in zip(node.outputs, results, strict=True)]

            yield Explanation("extra step", words, node, Change(results={node: as_the_port}))


def _copies(graph: LayerGraph, key: int) -> list[int]:
    """It, and the values before it that layers such as a resting dropout only hand on."""
    node, own = graph.maker.get(key), graph.anchors[key]
    for earlier in node.inputs if node and not node.computes else ():
        other = graph.anchors.get(earlier)
        if other and earlier in graph.maker and (other.number, other.layout) == (own.number, own.layout):
            return [key, *_copies(graph, earlier)]
    return [key]


def replaced(stretch: Stretch) -> Iterator[Explanation]:
    graph, port = stretch.graph, stretch.port
    paired = graph.paired()
    for key in reversed(stretch.anchors):
        own, partner, reader = graph.exact(key), graph.anchors[key], stretch.reader(key)
        every = [n for n in stretch.sources if port.trace.values[n].size == own.size and port.trace.values[n].is_float]
        numbers = list({port.twins(n): n for n in every if port.twins(n) != port.twins(partner.number)}.values())
        for distance, match in port.nearest(Estimate.rough(own, 0), numbers[:MOST]):
            x = (match if distance <= RELATED else port.match(match.number, partner.layout)).read()
            name = shown(port.name(min(n for n in every if port.twins(n) == port.twins(match.number))))
            before = port.sources(match.number, paired)
            if match.number in paired or partner.number not in before:
                yield Explanation(
                    "other input", f"matches if it reads what the port has from {name}", reader, Change({key: x})
                )
                continue
            copies = _copies(graph, key)
            node, ratio = graph.maker.get(copies[-1], reader), rms(x) / (rms(own) or 1)
            change = Change(dict.fromkeys(copies, x))
            if apart(own * ratio, x) <= OUTLIER * graph.precision.eps:
                yield Explanation("scale", f"matches with its result times {ratio:.4g}", node, change)
            else:
                words = f"matches with a further step after it, which the port makes in {name}"
                yield Explanation("extra step", words, node, change)
        if len(reader.inputs) > 1 and reader.formula.has(Kind.ADD) and own.shape == stretch.got.shape:
            source = graph.maker[key].layer.name if key in graph.maker else ""
            words = f"matches without the term from {source or 'the input'}"
            yield Explanation("missing step", words, reader, Change({key: np.zeros_like(own)}))
