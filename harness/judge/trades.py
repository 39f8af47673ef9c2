"""How what an api documents bears on the judging of its results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from layerdiff.adapters.call import Tensor
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.masks import finite
from layerdiff.reference.definition import Function
from layerdiff.reference.fast import ONE_PASS_VARIANCE

from .bounds import Bounds, Tier
from .expectation import Expectation
from .grading import Grader
from .inputs import Inputs
from .traced import TracedExpectation
from .trials import LADDER, Care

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

    def __init__(self, name: str, reference: Expectation) -> None:
        tier, algorithms = _TRADES[name]
        op, case, precision = reference.op, reference.case, reference.precision
        if op.fast_program:
            own: Expectation = TracedExpectation(Inputs(replace(op, program=op.fast_program), case, precision))
        else:
            op = replace(op, standard=(*op.standard, algorithms[op.name])) if algorithms else op
            own = Expectation(Inputs(op, case, precision))
        self._tier, self._bounds, self._want = tier, Bounds(own), reference.want

    @np.errstate(all="ignore")
    def explains(self, item: Item, got: Values, care: Care = "thorough") -> bool:
        own = self._bounds.expectation
        if item not in own.want or own.want[item].shape != got.shape:
            return False
        if own.op.fast_program:  # only the rounding of its steps is excused, and no other formula in them
            got = got + finite(own.want[item] - self._want[item])
        grader = Grader(self._bounds, item, got)
        trials = grader.climb(self._tier, 2, LADDER[-1], "quick" if care == "quick" else "thorough")
        return bool(grader.within(self._tier, trials))
