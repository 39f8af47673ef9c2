"""Pass many cases of one signature at once, by the judge's own bounds. What does not pass here goes to the judge."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .adapters.call import Call, Calls, Observation, Tensor
from .bounds import Bounds, Tier
from .cases.case import Case
from .cases.catalogue import Item, Op, Options, Tensors
from .cases.dtypes import Values
from .cases.series import Series
from .expectation import HAS_LONG_DOUBLE, Expectation
from .judge import LOST_DIGITS
from .reference.definition import Function
from .stacked import Stacked, Unstackable, data_of

Trials = Sequence[tuple[Tier, int]]

# In the order in which one result's grade outweighs another's. A lossy one may lose digits, but is no worse than that.
AGREED, INCONCLUSIVE, LOSSY, DOUBTFUL = range(4)
# The cases that the first trials leave in doubt take the dearer ones, if they are enough to be worth it.
FIRST_TRIALS: Trials = (("problem", 0), ("problem", 1))
LATER_TRIALS: Trials = (("careful", 1), ("careful", 2), ("textbook", 1), ("textbook", 2))
FEW = 1


class Stack:
    """Some series of one signature. Raises Unstackable if its cases must be judged one by one."""

    def __init__(self, op: Op, series: Sequence[Series]) -> None:
        self.series, self.count = series, sum(one.count for one in series)
        self._values = [one.values() for one in series]
        together = [np.moveaxis(np.concatenate(parts), 0, -1) for parts in zip(*self._values, strict=True)]
        self._expectation = _Together(op, series[0].first, together)
        self._bounds = Bounds(self._expectation)

    def calls(self, api: str) -> Calls:
        call = self._expectation.call(api)
        runs = (_holding(call, one.first, own) for one, own in zip(self.series, self._values, strict=True))
        return Calls(tuple(runs), tuple(one.count for one in self.series))

    def grades(self, seen: Observation, lossy: Container[str]) -> tuple[Values, Values]:
        """Each case's grade, and `Judge.closeness`. Only in the `lossy` stages is a result graded as such.

        `seen` has the results of all, in the right dtypes and shapes.
        """
        e = self._expectation
        got = {
            item: np.zeros(e.want[item].shape) if x is None else np.moveaxis(np.real(x.values), 0, -1)
            for item, x in e.results(seen).items()
            if item in e.want
        }
        if not got:
            raise Unstackable("there is no result to grade")
        grades, closeness = _graded(self._bounds, got, FIRST_TRIALS, lossy)
        if len(rows := np.flatnonzero(grades == DOUBTFUL)) > FEW:
            rest = {item: x[..., rows] for item, x in got.items()}
            grades[rows], closeness[rows] = _graded(Bounds(e.only(rows)), rest, LATER_TRIALS, lossy)
        return grades, closeness


class _Together(Expectation):
    """Of many cases, which lie along a last axis of every array. Most of what is done with those is elementwise."""

    def __init__(self, op: Op, case: Case, values: Sequence[Values]) -> None:
        # These treat one case's tensors as a whole.
        if op.ties or op.undefined or op.unresolved or op.chance or op.gpu or not (op.certified and HAS_LONG_DOUBLE):
            raise Unstackable(op.name)
        self._all, self._cases = values, values[0].shape[-1]
        super().__init__(op, case)

    def only(self, rows: Values) -> _Together:
        return _Together(self.op, self.case, [x[..., rows] for x in self._all])

    def _drawn(self) -> list[Values]:
        return [np.ascontiguousarray(x) for x in self._all]

    def _passes(
        self, tensors: Tensors, cotangents: list[Any] | None, options: Options | None, algorithm: Function | None
    ) -> dict[Item, Any]:
        stacked: dict[str, Any] = {name: Stacked(x) for name, x in tensors.items()}
        pulled = [None if dy is None else Stacked(dy) for dy in (self.cotangents if cotangents is None else cotangents)]
        return {
            item: data_of(x, self._cases) for item, x in super()._passes(stacked, pulled, options, algorithm).items()
        }

    def _on_a_branch(self) -> bool:
        if self._branches:
            raise Unstackable("some of the cases may be on a kink")
        return False


def _graded(bounds: Bounds, got: Mapping[Item, Values], step: Trials, lossy: Container[str]) -> tuple[Values, Values]:
    """As `Judge` would, if it stopped after these trials."""
    answers, precision = bounds.expectation.answers, bounds.precision
    grades, silent, closeness = [], [], np.zeros(next(iter(got.values())).shape[-1])
    for item, values in got.items():
        answer = answers[item]
        error, grade = answer.distance(values, precision), np.full(values.shape[-1], DOUBTFUL)
        for tier, trials in step:
            if not (waiting := grade == DOUBTFUL).any():
                break
            bound = bounds.at(item, tier, trials)
            within = waiting & _all(error <= bound)
            if tier == "textbook":
                grade[within] = LOSSY if bounds.expectation.stage(item) in lossy else DOUBTFUL
                within &= _all(error <= LOST_DIGITS * bounds.at(item, "careful", max(trials, 2)))
                share = np.divide(error, bound, out=np.zeros(error.shape), where=within & np.isfinite(bound))
                closeness = np.fmax(closeness, share.reshape(-1, len(grade)).max(axis=0, initial=0))
            grade[within] = AGREED
            if trials:
                zeros = answer.distance(np.zeros(values.shape), precision)
                grade[within & _all(zeros <= bound) & ~_all(zeros == 0)] = INCONCLUSIVE
        grades.append(grade)
        silent.append(_all(answer.free))
    return np.max([*grades, np.where(np.all(silent, axis=0), INCONCLUSIVE, AGREED)], axis=0), closeness


def _all(mask: Values) -> Values:
    return np.asarray(mask.reshape(-1, mask.shape[-1]).all(axis=0))


def _holding(call: Call, case: Case, values: Sequence[Values]) -> Call:
    """The call with this case's layouts, and these values for its specs."""
    new = itertools.starmap(Tensor, ((x, s.dtype, s.layout) for x, s in zip(values, case.specs, strict=True))).__next__
    return replace(
        call,
        tensors={**call.tensors, **{name: new() for name in case.tensors}},
        cotangents=tuple(new() if dy else None for dy in case.cotangents),
        tangents={name: new() for name in case.tangents},
    )
