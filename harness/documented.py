"""How what an api documents bears on the judging of its results."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .adapters.call import Tensor
from .bounds import Bounds, Tier
from .cases.catalogue import Item
from .cases.dtypes import Values
from .expectation import Expectation
from .reference.fast import ONE_PASS_VARIANCE

TRIALS = (2, 8, 32, 128)


def unrounded(tensor: Tensor, want: Values) -> Tensor:
    """Of the numbers that round to these integers, those that are nearest to the answer."""
    return replace(tensor, values=np.clip(want, tensor.values - 0.5, tensor.values + 0.5), dtype="float32")


class Trade:
    """What a documented fast algorithm may lose on one case. `name` is a binding's `trade`."""

    def __init__(self, name: str, expectation: Expectation) -> None:
        op = expectation.op
        self._tier: Tier = "narrow" if name == "a narrow accumulator" else "textbook"
        if name == "a one-pass variance":
            op = replace(op, standard=(*op.standard, ONE_PASS_VARIANCE[op.name]))
        self._bounds = Bounds(Expectation(op, expectation.case, expectation.precision))

    def explains(self, item: Item, error: Values) -> bool:
        return any(np.all(error <= self._bounds.at(item, self._tier, trials)) for trials in TRIALS)
