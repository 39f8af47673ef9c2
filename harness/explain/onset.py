"""The size at which a fault starts.

Halving seldom finds it, since such a fault needs an exact width, a multiple of a tile or more than some count. Sizes
are tried from below, where they are cheap, and with no trials of the bounds. The caller judges the result in full.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from layerdiff.cases.declare.draw import Choices, Discard, Shape
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.generate.smaller import refitted
from layerdiff.cases.model.case import Case
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.targets.subject import Subject

SHORTEST = 16  # ordinary shrinking deals with a shorter axis
EFFORT = 8  # times the failing case's own elements
LEAST_EFFORT = 400_000
CALL = 2_000  # what a call costs beside its elements
COMPILATIONS = {False: 20, True: 6}  # for a subject that compiles, and for one that is slow at it


def onset(subject: Subject, case: Case, signature: Signature, wrong: Mismatch) -> list[tuple[Case, Signature]]:
    """Ever smaller cases that seem as wrong."""
    if not wrong.symptom.has(Sign.SCREENED) or not wrong.major:
        return []
    dear = subject.compiles and not subject.by_types
    calls = (
        COMPILATIONS[subject.slow or wrong.symptom is Symptom.CRASHED]
        if dear or wrong.symptom is Symptom.CRASHED
        else math.inf
    )
    search = _SizeSearch(subject, wrong, [(case, signature)], max(EFFORT * case.size, LEAST_EFFORT), calls)
    search.flatten()
    for name, axis in search.long_axes():
        search.shorten(name, axis)
    return search.steps[1:]


@dataclass
class _SizeSearch:
    subject: Subject
    wrong: Mismatch
    steps: list[tuple[Case, Signature]]
    effort: float
    calls: float

    @property
    def choices(self) -> Choices:
        return self.steps[-1][1].choices

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: shape for name, shape in self.choices.items() if isinstance(shape, tuple)}

    def long_axes(self) -> list[tuple[str, int]]:
        axes = [(n, name, axis) for name, shape in self.shapes.items() for axis, n in enumerate(shape) if n >= SHORTEST]
        return [(name, axis) for _, name, axis in sorted(axes, key=lambda axis: -axis[0])]

    def flatten(self) -> None:
        """Leave one long axis if the fault needs only its length, or only the number of elements."""
        for name, axis in self.long_axes()[:2]:
            ones = {key: (1,) * len(shape) for key, shape in self.shapes.items()}
            alone = {**ones, name: _with(ones[name], axis, self.shapes[name][axis])}
            if alone == self.shapes or self.fails({**self.choices, **alone}):
                return
        for name, shape in list(self.shapes.items())[:1]:
            if sum(n >= SHORTEST for n in shape) > 1:
                self.fails({**self.choices, name: (math.prod(shape), *[1] * (len(shape) - 1))})

    def shorten(self, name: str, axis: int) -> None:
        def fails(length: int) -> bool:
            return self.fails({**self.choices, name: _with(self.shapes[name], axis, length)})

        high = self.shapes[name][axis]
        high = next((length for length in _powers(high) if fails(length)), high)
        low = max(_powers(high), default=high)
        # Most limits are a power of two. One less than an exact width or a whole tile is right again.
        if low + 1 >= high or fails(low + 1) or not fails(high - 1):
            return
        low, high = low + 1, high - 1
        while high - low > 1 and self.effort > 0 and self.calls > 0:
            middle = (low + high) // 2
            low, high = (low, middle) if fails(middle) else (middle, high)

    def fails(self, choices: Choices) -> bool:
        if self.effort <= 0 or self.calls <= 0:
            return False
        case, signature = self.steps[-1]
        try:
            signature = signature.with_choices(choices)
            filled = FilledCase(signature.request.op, next(refitted(case, signature, {}))).validated()
        except (Discard, ValueError):
            return False
        self.effort, self.calls = self.effort - CALL - filled.case.size, self.calls - 1
        if failed := filled.op.admits(filled.case) and self.seems_wrong(filled):
            self.steps.append((filled.case, signature))
        return failed

    def seems_wrong(self, filled: FilledCase) -> bool:
        wrong, seen = self.wrong, self.subject.observe(filled)
        if wrong.symptom not in (Symptom.WRONG_NUMBER, Symptom.NON_FINITE) or filled.random:
            return verdict_of(filled, seen, care="quick").like(wrong) is not None
        assert wrong.item is not None
        got, answer = filled.results(seen).get(wrong.item), filled.expectation.answers.get(wrong.item)
        if got is None or answer is None or got.values.shape != answer.want.shape:
            return False
        if wrong.symptom is Symptom.NON_FINITE:
            return bool((np.isfinite(answer.want) & ~np.isfinite(got.values)).any())
        # An eighth as far off, for the size of the result, and well past the bound that the failure had.
        error = answer.distance(np.real(got.values), filled.precision)
        share = min(abs(float(wrong.got) - float(wrong.want)) / max(abs(float(wrong.want)), wrong.allowed), 1) / 8
        return bool((error > np.maximum(share * np.abs(answer.want), 4 * wrong.allowed)).any())


def _powers(below: int) -> Iterator[int]:
    return (2**exponent for exponent in range((below - 1).bit_length()))


def _with(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])
