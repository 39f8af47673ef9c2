"""Pass many cases of one signature at once, by the judge's own bounds. The rest are judged one by one."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from layerdiff.adapters.call import Call, Calls, Observation, Tensor
from layerdiff.cases.declare.catalogue import Item, Op, Options, Tensors
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import Values
from layerdiff.cases.model.series import Series
from layerdiff.numerics.batched_array import BatchedArray, Unbatchable, data_of
from layerdiff.reference.definition import Function

from .bounds import Bounds
from .expectation import HAS_LONG_DOUBLE, Expectation
from .grading import Grade, Grader
from .inputs import Inputs
from .trials import BATCH_FIRST, BATCH_LATER, Rungs

FEW = 1  # cases in doubt that are not worth the later trials


class Batch:
    """Some series of one signature. Raises Unstackable if its cases must be judged one by one."""

    def __init__(self, op: Op, series: Sequence[Series]) -> None:
        self.series, self.count = series, sum(one.count for one in series)
        self._values = [one.values() for one in series]
        together = [np.moveaxis(np.concatenate(parts), 0, -1) for parts in zip(*self._values, strict=True)]
        self._expectation = _Together(op, series[0].first, together)
        self._bounds = Bounds(self._expectation)

    def calls(self, api: str) -> Calls:
        call = self._expectation.inputs.call(api)
        runs = (_holding(call, one.first, own) for one, own in zip(self.series, self._values, strict=True))
        return Calls(tuple(runs), tuple(one.count for one in self.series))

    def grades(self, seen: Observation, lossy: Container[str]) -> tuple[Values, Values]:
        """Each case's grade, and `Verdict.closeness`. Only in the `lossy` stages is a result graded as such.

        `seen` has the results of all, in the right dtypes and shapes.
        """
        e = self._expectation
        got = {
            item: np.zeros(e.want[item].shape) if x is None else np.moveaxis(np.real(x.values), 0, -1)
            for item, x in e.results(seen).items()
            if item in e.want
        }
        if not got:
            raise Unbatchable("there is no result to grade")
        if e.precision.stores_only and any(x and x.dtype != e.precision.name for x in e.results(seen).values()):
            raise Unbatchable("a result that is wider than float8 has bounds of its own")
        grades, closeness = _graded(self._bounds, got, BATCH_FIRST, lossy)
        if len(rows := np.flatnonzero(grades == Grade.DOUBTFUL)) > FEW:
            rest = {item: x[..., rows] for item, x in got.items()}
            grades[rows], closeness[rows] = _graded(Bounds(e.only(rows)), rest, BATCH_LATER, lossy)
        return grades, closeness


class _Together(Expectation):
    """Of many cases, which lie along a last axis of every array. Most of what is done with those is elementwise."""

    def __init__(self, op: Op, case: Case, values: Sequence[Values]) -> None:
        # These treat one case's tensors as a whole.
        if op.ties or op.undefined or op.unresolved or op.chance or op.gpu or not (op.certified and HAS_LONG_DOUBLE):
            raise Unbatchable(op.name)
        if case.derivative and not op.derives(case.options):
            raise Unbatchable("its tangents come from the pullback")
        self._all, self._cases = values, values[0].shape[-1]
        super().__init__(Inputs(op, case, arrays=[np.ascontiguousarray(x) for x in values]))

    def only(self, rows: Values) -> _Together:
        return _Together(self.op, self.case, [x[..., rows] for x in self._all])

    def _passes(
        self, tensors: Tensors, cotangents: list[Any] | None, options: Options | None, algorithm: Function | None
    ) -> dict[Item, Any]:
        stacked: dict[str, Any] = {name: BatchedArray(x) for name, x in tensors.items()}
        pulled = [
            None if dy is None else BatchedArray(dy)
            for dy in (self.inputs.cotangents if cotangents is None else cotangents)
        ]
        return {
            item: data_of(x, self._cases) for item, x in super()._passes(stacked, pulled, options, algorithm).items()
        }

    def _on_a_branch(self) -> bool:
        if self._branches:
            raise Unbatchable("some of the cases may be on a kink")
        return False


def _graded(bounds: Bounds, got: Mapping[Item, Values], steps: Rungs, lossy: Container[str]) -> tuple[Values, Values]:
    """Each case's grade and closeness, if its trials stopped here."""
    grades, silent, closeness = [], [], np.zeros(next(iter(got.values())).shape[-1])
    for item, values in got.items():
        grader, grade = Grader(bounds, item, values, batched=True), np.full(values.shape[-1], Grade.DOUBTFUL)
        for tier, trials in steps:
            if not (waiting := grade == Grade.DOUBTFUL).any():
                break
            grade = np.where(waiting, grader.grade(tier, trials), grade)
            if bounds.expectation.inputs.stage(item) not in lossy:
                grade[grade == Grade.LOSSY] = Grade.DOUBTFUL
            if tier == "textbook":
                closeness = np.fmax(closeness, np.where(waiting & (grade < Grade.LOSSY), grader.worst(tier, trials), 0))
        grades.append(grade)
        silent.append(grader.has_no_answer)
    return np.max([*grades, np.where(np.all(silent, axis=0), Grade.INCONCLUSIVE, Grade.AGREED)], axis=0), closeness


def _holding(call: Call, case: Case, values: Sequence[Values]) -> Call:
    """The call with this case's layouts, and these values for its specs."""
    new = itertools.starmap(Tensor, ((x, s.dtype, s.layout) for x, s in zip(values, case.specs, strict=True))).__next__
    return replace(
        call,
        tensors={**call.tensors, **{name: new() for name in case.tensors}},
        cotangents=tuple(new() if dy else None for dy in case.cotangents),
        tangents={name: new() for name in case.tangents},
    )
