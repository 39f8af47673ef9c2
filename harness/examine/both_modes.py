"""Forward mode beside reverse mode, under options that make the gradient differ from the derivative."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from layerdiff.adapters.call import Observation
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.judge.judging import verdict_of
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Verdict
from layerdiff.targets.subject import Subject


def has_other_gradient(subject: Subject, filled: FilledCase) -> bool:
    """Whether the subject's gradient is not the reference's either, so that its two modes may well agree."""
    case, want = filled.case, filled.expectation.want
    cotangents = tuple(
        TensorSpec(want[i].shape, case.precision.name, Recipe("normal", (0, 1), i)) if i in want else None
        for i in range(len(filled.op.outputs))
    )
    reverse = FilledCase(filled.op, replace(case, derivative="", tangents={}, cotangents=cotangents))
    return bool(verdict_of(reverse, subject.observe(reverse), care="quick").faults)


def unless_true_derivative(filled: FilledCase, seen: Observation, verdict: Verdict) -> Verdict:
    """To ignore such options in forward mode is defensible, and so is minor."""
    wrong = [mismatch for mismatch in verdict.faults if mismatch.symptom.has(Sign.NUMERIC)]
    if not wrong or all(verdict_of(other, seen, care="firm").faults for other in _ignoring_options(filled)):
        return verdict
    return Verdict("failed", (replace(wrong[0], symptom=Symptom.UNLIKE_REVERSE, major=False, behind=()),))


def _ignoring_options(filled: FilledCase) -> Iterator[FilledCase]:
    """The true derivative, and then the tangents that fit the pullback if one option is ignored."""
    op, case = filled.op, filled.case
    yield FilledCase(replace(op, derivative_under={}), case)
    for name, plain in op.derivative_under.items():
        others = {**case.options, name: plain}
        if op.complete(case.options)[name] != plain and not op.derives(others):
            yield from filter(None, [if_valid(op, replace(case, options=others))])
