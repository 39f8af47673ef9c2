"""The bounds on each element's error, estimated from noisy evaluations. docs/bounds.md derives them.

They are computed on demand. Most results are within a few roundings of the answer, and need no trial at all.
"""

from __future__ import annotations

from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from layerdiff import deadline
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.masks import everywhere, finite
from layerdiff.numerics.noise import Arithmetic, noisy
from layerdiff.reference.definition import Function

from .expectation import HAS_LONG_DOUBLE, Answer, Expectation, Results

# problem: the inputs move. careful: so does each step of the reference's formula. textbook: and of the standard ones.
# narrow: as textbook, but with a 16-bit accumulator; it explains findings and excuses none.
# as given: as careful, but the inputs stay where they are.
Tier: TypeAlias = Literal["problem", "careful", "textbook", "narrow", "as given"]
_BELOW: dict[Tier, Tier] = {"careful": "problem", "textbook": "careful", "narrow": "careful"}

WIDE_MULTIPLE = 4.0
NARROW_MULTIPLE = 2.0
FLOAT8_MULTIPLE = 1.0  # each step is rounded correctly, which the noise alone covers twice over
TERM_TRIALS = 8


class Bounds:
    def __init__(self, expectation: Expectation) -> None:
        self.expectation = expectation
        self.precision = precision = expectation.precision
        self.multiple = NARROW_MULTIPLE if precision.narrow else WIDE_MULTIPLE
        if precision.stores_only:
            self.multiple = FLOAT8_MULTIPLE
        if precision.double and not (HAS_LONG_DOUBLE and expectation.inputs.extended):
            self.multiple *= 2  # the reference's own error is as large as the target's
        self.peak = 0.0  # the largest intermediate that the "narrow" tier has met
        self.work = 0.0  # of all trials so far, as `Arithmetic` counts it
        self._floors: Results = {}
        self._spreads: dict[tuple[Tier, int], Results] = {}

    @np.errstate(all="ignore")
    def at(self, item: Item, tier: Tier, trials: int) -> Values:
        """The bound after this many trials. It includes the tiers below, and only grows with more trials."""
        if item not in self._floors:
            self._floors[item] = self.floor_of(self.expectation.answers[item])
        bound = self._floors[item]
        if trials:
            bound = np.maximum(bound, self._spread(tier, trials)[item])
        if tier == "textbook":
            bound = self.with_allowances(item, self.expectation.want[item], bound)
        if tier == "textbook" and self.expectation.case.derivative:
            for terms in self._terms.values():
                bound = np.maximum(bound, self.precision.eps * finite(terms[item]))
        return np.asarray(self.multiple * bound)

    def with_allowances(self, item: Item, want: Values, bound: Values) -> Values:
        """What the textbook bound allows beside its trials, for these elements of a result."""
        # A subnormal result may be flushed whole, so no error below the smallest normal number is worse than that.
        bound = np.maximum(bound, (np.abs(want) < self.precision.flushed) * self.precision.flushed / self.multiple)
        op = self.expectation.op
        return bound if op.certified or op.program else np.maximum(bound, self._normwise[item])

    @cached_property
    def _repeating(self) -> set[Item]:
        """The results whose rows repeat as the input's do."""
        period = self.expectation.inputs.period
        tall = {item: x for item, x in self.expectation.want.items() if period and x.ndim and len(x) > 4 * period}
        return {item for item, x in tall.items() if np.allclose(x[period:], x[:-period], rtol=1e-9, atol=0)}

    @cached_property
    def _dtype(self) -> type:
        """Long double is slow, and trials need it only for its range: float64's own roundings are just more noise."""
        e = self.expectation
        extreme = self.precision.double and (e.inputs.lowest_masks or not (e.inputs.sizes < 1e30).all())
        return np.longdouble if extreme and not e.op.program else np.float64

    @cached_property
    def _terms(self) -> dict[Function | None, Results]:
        """For each algorithm, Σ|term| of a higher derivative with the chain rule multiplied out.

        A framework may add these terms in any order, and get each one's factors from other saved results.
        """
        e = self.expectation
        return {
            a: e.evaluate(e.inputs.tensors, algorithm=a, absolute=True, textbook=True) for a in (None, *e.op.standard)
        }

    def floor_of(self, answer: Answer) -> Values:
        """The bound before any trial, and before the multiple."""
        if answer.want.dtype.kind != "f":
            return np.full(answer.want.shape, self.precision.quantum)  # an index is exact
        size = np.abs(answer.want) if answer.low is answer.high else np.maximum(np.abs(answer.low), np.abs(answer.high))
        # An intermediate that is flushed may be scaled up afterwards, so below tiny / eps no digit is promised.
        wide = self.precision.accumulator
        underflow = self.precision.quantum if self.precision.short_range else wide.tiny / wide.eps
        if self.precision.stores_only:  # terms underflow as in 16 bits, and so keep that multiple
            underflow *= NARROW_MULTIPLE / FLOAT8_MULTIPLE
        return np.asarray(self.precision.eps * finite(size) + underflow)

    @cached_property
    def _normwise(self) -> dict[Item, float]:
        return {item: self._normwise_of(item) for item in self.expectation.want}

    def _normwise_of(self, item: Item) -> float:
        """With no standard algorithm to go by, allow a rounding of terms as large as the largest input and result."""
        e = self.expectation
        largest = [
            float(np.abs(x).max(initial=0, where=np.isfinite(x))) for x in (e.want[item], *e.inputs.floats.values())
        ]
        scale = max(1.0, *largest[1:])
        if isinstance(item, str):
            scale *= max(float(np.abs(dy).max(initial=0)) for dy in e.inputs.cotangents if dy is not None)
        return self.precision.eps * (largest[0] + scale)

    def _spread(self, tier: Tier, trials: int) -> Results:
        if (tier, trials) not in self._spreads:
            done = max((n for t, n in self._spreads if t == tier and n < trials), default=0)
            spread = dict(self._spreads.get((tier, done), {}))
            if below := _BELOW.get(tier):
                _widen(spread, self._spread(below, 2 if below == "problem" else min(trials, 8)))
            for trial in range(done, trials):
                for algorithm in self.algorithms(tier, trial):
                    _widen(spread, self.deviation(tier, trial, algorithm))
            self._spreads[tier, trials] = spread
        return self._spreads[tier, trials]

    def algorithms(self, tier: Tier, trial: int) -> tuple[Function | None, ...]:
        if tier in ("problem", "careful", "as given") or self.expectation.op.program:
            return (None,)
        repeated = tier == "textbook" and trial < 8 and not self.precision.short_range  # the careful tier has it
        repeated &= not self.expectation.case.derivative  # but not with the textbook's rules of differentiation
        return self.expectation.op.standard + (() if repeated else (None,))

    def deviation(self, tier: Tier, trial: int, algorithm: Function | None) -> Results:
        deadline.check()
        e = self.expectation
        # Hardware flushes the subnormals of the other dtypes. Those of a short range are large, and usually kept.
        flush = not self.precision.short_range or tier == "textbook"
        arithmetic = Arithmetic(self.precision, trial, flush=flush, narrow_sums=tier == "narrow")
        arithmetic.moves_inputs &= tier != "as given"

        def disturbed(values: Values, still: Values | None = None) -> Values:
            values = values.astype(self._dtype, copy=False)
            moved = arithmetic.move(values)
            moved = np.asarray(moved if still is None else np.where(still, values, moved))
            return moved if tier == "problem" else noisy(moved, arithmetic)

        tensors = {**e.inputs.tensors, **{name: disturbed(x, e.still.get(name)) for name, x in e.inputs.floats.items()}}
        cotangents = [None if dy is None else disturbed(dy) for dy in e.inputs.cotangents]
        tangents = {name: disturbed(t) for name, t in e.inputs.tangents.items()}
        results = e.evaluate(
            tensors, cotangents, algorithm=algorithm, tangents=tangents, textbook=tier in ("textbook", "narrow")
        )
        if not e.case.derivative:
            del tensors, cotangents  # of a huge case, they are gigabytes
        self.peak = max(self.peak, arithmetic.peak)
        self.work += arithmetic.work
        deviations = {}
        for item, want in e.want.items():
            deviation = np.asarray(results[item] - want)
            np.abs(deviation, out=deviation)
            if not everywhere(np.isfinite(deviation)):
                # A NaN that noise alone makes means no answer. One that only a textbook formula makes is its flaw.
                lost = 0 if algorithm or (e.op.program and tier == "textbook" and not e.jumps) else np.inf
                same = (results[item] == want) | np.isnan(want)
                deviation = np.where(same, 0, np.where(np.isfinite(deviation), deviation, lost))
            deviations[item] = _pooled(deviation, e.inputs.period) if item in self._repeating else deviation
        if tier == "textbook" and e.case.derivative and trial < TERM_TRIALS:  # errors of the terms that cannot cancel
            sums = e.evaluate(tensors, cotangents, algorithm=algorithm, tangents=tangents, absolute=True, textbook=True)
            _widen(deviations, {item: finite(np.abs(sums[item] - self._terms[algorithm][item])) for item in sums})
        return deviations


def _pooled(deviation: Values, period: int) -> Values:
    """Each copy of a row has met other noise, and so is one more trial of it."""
    worst = np.stack([deviation[row::period].max(axis=0) for row in range(period)])
    return worst.take(np.arange(len(deviation)) % period, axis=0)


def _widen(spread: Results, more: Results) -> None:
    for item, deviation in more.items():
        spread[item] = np.maximum(spread[item], deviation) if item in spread else deviation
