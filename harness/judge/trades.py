"""How what an api documents bears on the judging of its results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Tensor
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import Values
from layerdiff.reference.definition import Function
from layerdiff.reference.fast import ONE_PASS_VARIANCE

from .bounds import Bounds, Tier
from .expectation import Expectation
from .grading import Grader
from .inputs import Inputs
from .trials import LADDER, rungs

# By the names that bindings use: the tier of the bound, and each op's further algorithm.
_TRADES: dict[str, tuple[Tier, Mapping[str, Function]]] = {
    "a narrow accumulator": ("narrow", {}),
    "a one-pass variance": ("textbook", ONE_PASS_VARIANCE),
}


def unrounded(tensor: Tensor, want: Values) -> Tensor:
    """Of the numbers that round to these integers, those that are nearest to the answer."""
    return replace(tensor, values=np.clip(want, tensor.values - 0.5, tensor.values + 0.5), dtype="float32")


class FastAlgorithm:
    """What a documented fast algorithm may lose on one case. `name` is a binding's `trade`."""

    def __init__(self, name: str, inputs: Inputs) -> None:
        tier, algorithms = _TRADES[name]
        op = inputs.op
        op = replace(op, standard=(*op.standard, algorithms[op.name])) if algorithms else op
        self._tier, self._bounds = tier, Bounds(Expectation(Inputs(op, inputs.case, inputs.precision)))

    def explains(self, item: Item, got: Values) -> bool:
        grader = Grader(self._bounds, item, got)
        return any(grader.within(self._tier, trials) for trials in rungs(2, LADDER[-1]))
