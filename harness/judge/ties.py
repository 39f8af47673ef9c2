"""Which elements of a recorded reference's result depend on the pick at a tie, and by how much."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.masks import everywhere, finite
from layerdiff.numerics.replay import NUDGE

from .expectation import Answer


class Picks:
    """One result under pairs of runs, which break the ties in some order and in its reverse.

    Every tie goes two ways in every pair. So each pair changes the same rows, though in a tie of three or more it
    changes other elements of them, and no few pairs show all the candidates of a wide tie.
    """

    def __init__(self, smooth: Values) -> None:
        """`smooth` is how far a nudge moves each element without changing a pick."""
        self._smooth = 100 * smooth
        self._changed: list[Values] = []
        self._spread = np.zeros(smooth.shape)
        self._totals: list[float] = []

    def add(self, one: Values, other: Values, jumped: Values) -> None:
        apart = np.abs(finite(one - other))
        apart = np.where(jumped | (apart > self._smooth), apart, 0)
        # Beside the largest element, a tie in a row of small ones is no jump.
        self._changed.append(np.asarray(jumped | (apart > np.abs(finite(one)) / 100)))
        self._spread = np.maximum(self._spread, apart)
        self._totals += [finite(one).sum(), finite(other).sum()]

    @property
    def reach_all(self) -> bool:
        return len(self._changed) > 1 and everywhere(self._reached())

    def allowed(self, answer: Answer, *, shares: bool) -> Answer:
        """A gradient's total still has to be right, if it is the same for each pick."""
        most = self._spread.max()
        room = np.where(self._reached(), most, self._spread)
        totals = np.array([*self._totals, finite(answer.want).sum()])
        same = shares and answer.low is answer.high and np.ptp(totals) <= NUDGE * most
        groups = np.zeros(answer.want.shape, int) if same else None
        return replace(answer, low=answer.low - room, high=answer.high + room, groups=groups)

    def _reached(self) -> Values:
        """The changed elements, and with them the whole of each axis along which the pairs disagree."""
        first, *others = self._changed
        whole = set(range(first.ndim))
        for axis in range(first.ndim):
            rest = tuple(whole - {axis})
            seen = first.any(rest)
            if all(np.array_equal(seen, changed.any(rest)) for changed in others):
                whole.remove(axis)
        return np.asarray(first.any(tuple(whole), keepdims=True))
