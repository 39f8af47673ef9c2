"""Judge a result of many millions of elements, where each trial takes seconds and each array is dear.

One running spread stands for both bounds, and trials go on only until the verdict is clear.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import Values

from .bounds import Bounds, Tier
from .expectation import Answer, Results

BLOCK = 2**16
TEXTBOOK: tuple[Tier, int] = ("textbook", 1)  # no result fails without this trial, which also flushes subnormals
ROUNDING: tuple[Tier, int] = ("careful", 3)  # and this one makes the exact ties and zeros that noise does not
FAR = 100  # times its bound, from where more of the same trials seldom pass an element
MOST = 32
CHANCE = 1e-5  # that any element of a sound result is taken for wrong
ROOM = 10  # about how many times a sound element's error fits into the bound that one trial gives it
FEW = 0.01  # of the elements, which may all be choices that no trial has yet made the other way


@dataclass(frozen=True)
class Worst:
    excess: float = 0.0
    position: int = 0  # in the flat result
    allowed: float = 0.0
    wrong: int = 0  # elements beyond their bound
    reach: float = 0.0
    tells: bool = False  # whether zeros would fail, or else are right


class RunningSpread:
    def __init__(self, bounds: Bounds) -> None:
        self.bounds, self.trials = bounds, 0
        self._spread: Results = {}
        self._done: list[tuple[Tier, int]] = []

    def settled(self, item: Item, got: Values) -> Worst:
        """The worst element, after as many trials as it takes to pass it or to be sure of it."""
        while (worst := self._worst(item, got)).excess > 1 and (trial := self._next(worst, got.size)):
            self._done.append(trial)
            for algorithm in self.bounds.algorithms(*trial):
                self._widen(self.bounds.deviation(*trial, algorithm))
                self.trials += 1
            if trial == TEXTBOOK:
                self._widen(self.bounds.expectation.leeway())
        return worst

    def _next(self, worst: Worst, size: int) -> tuple[Tier, int] | None:
        """Careful trials are the cheapest, and soon pass what is nearly within its bound. None if it has failed."""
        count, jumps = len(self._done), self.bounds.expectation.jumps
        if not count or (count < 3 and worst.excess < FAR):
            return "careful", 2 * count
        for needed in (TEXTBOOK, *([ROUNDING] if jumps or math.isinf(worst.excess) else [])):
            if needed not in self._done:
                return needed
        sure = self.trials * math.log(ROOM * worst.excess) > math.log(size / CHANCE)
        if count >= MOST or (sure and not (jumps and worst.wrong < FEW * size)):
            return None
        return "textbook" if count % 2 else "careful", count + 4

    def _widen(self, deviations: Results) -> None:
        kept = np.float64 if self.bounds.precision.double else np.float32
        for item, deviation in deviations.items():
            spread = self._spread.setdefault(item, np.zeros(deviation.size, kept))
            np.maximum(spread, deviation.reshape(-1), out=spread, casting="same_kind")

    @np.errstate(all="ignore")
    def _worst(self, item: Item, got: Values) -> Worst:
        whole, flat = self.bounds.expectation.answers[item].flattened(), got.reshape(-1)
        worst, wrong, reach, tells, zeros = Worst(), 0, 0.0, False, True
        for start in range(0, got.size, BLOCK):
            part = slice(start, start + BLOCK)
            answer = whole.part(part)
            bound = self._bound(item, answer, part)
            error = answer.distance(flat[part], self.bounds.precision)
            excess = np.where(np.isinf(bound), 0, error / bound)
            if not tells:
                tells, zeros = bool((np.abs(answer.want) > bound).any()), zeros and not answer.want.any()
            if (over := excess > 1).any():
                off = error / np.maximum(np.abs(answer.want), 1)
                wrong, reach = wrong + int(over.sum()), max(reach, float(off[over & np.isfinite(off)].max(initial=0)))
                # A wrong special value is never major, so it must not stand in for a wrong number.
                excess = np.where(np.isfinite(answer.want), excess, np.minimum(excess, 1.001))
            if excess[index := int(excess.argmax())] > worst.excess:
                worst = Worst(float(excess[index]), start + index, float(bound[index]))
        return Worst(worst.excess, worst.position, worst.allowed, wrong, reach, tells or zeros)

    def _bound(self, item: Item, answer: Answer, part: slice) -> Values:
        bound = self.bounds.floor_of(answer)
        if item in self._spread:
            bound = np.maximum(bound, self._spread[item][part])
        return self.bounds.multiple * self.bounds.with_allowances(item, answer.want, bound)
