"""The layer is the same, but the port hands it something else."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from layerdiff.adapters.program import Kind

from ..closeness import OUTLIER, RELATED, Estimate, apart, rms
from ..graph import Change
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


def replaced(stretch: Stretch) -> Iterator[Explanation]:
    graph, port = stretch.graph, stretch.port
    paired = {match.number for key, match in graph.anchors.items() if key >= 0}
    for key in reversed(stretch.anchors):
        own, partner, reader = graph.exact(key), graph.anchors[key], stretch.reader(key)
        numbers = [
            n for n in stretch.sources if port.trace.values[n].size == own.size and port.trace.values[n].is_float
        ]
        numbers = list({port.twins(n): n for n in numbers if port.twins(n) != port.twins(partner.number)}.values())
        for distance, match in port.nearest(Estimate.rough(own, 0), numbers[:MOST]):
            x = (match if distance <= RELATED else port.match(match.number, partner.layout)).read()
            name = port.name(match.number) or "the model's own steps"
            before = port.sources(match.number, paired)
            if match.number in paired or set(before) & paired != {partner.number}:
                yield Explanation(
                    "other input", f"matches if it reads what the port has from {name}", reader, Change({key: x})
                )
                continue
            node, ratio = graph.maker.get(key, reader), rms(x) / (rms(own) or 1)
            if apart(own * ratio, x) <= OUTLIER * graph.precision.eps:
                yield Explanation("scale", f"matches with its result times {ratio:.4g}", node, Change({key: x}))
            else:
                words = f"matches with a further step after it, which the port makes in {name}"
                yield Explanation("extra step", words, node, Change({key: x}))
        if len(reader.inputs) > 1 and reader.formula.has(Kind.ADD) and own.shape == stretch.got.shape:
            source = graph.maker[key].layer.name if key in graph.maker else ""
            words = f"matches without the term from {source or 'the input'}"
            yield Explanation("missing step", words, reader, Change({key: np.zeros_like(own)}))
