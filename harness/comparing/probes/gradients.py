"""A path that the port's backward pass does not take."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from layerdiff.cases.model.dtypes import Values

from ..graph import Change
from ..stretch import Explanation, Stretch


def cut(stretch: Stretch) -> Iterator[Explanation]:
    """From the first node on, since the gradient stops where it first fails to arrive."""
    read = {stretch.key, *(key for node in stretch.nodes for key in node.inputs)}
    for node in stretch.nodes:
        for index in (index for index, key in enumerate(node.outputs) if key in read):
            words = "matches if it passes no gradient to one of its inputs"
            yield Explanation("missing gradient", words, node, Change(results={node: partial(_without, index)}))


def _without(index: int, _: list[Values], results: list[Values]) -> list[Values]:
    return [np.zeros_like(y) if position == index else y for position, y in enumerate(results)]
