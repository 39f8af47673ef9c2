"""Judge the values of one output or gradient, and name the worst element if they are wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from layerdiff.adapters.call import Stage, Tensor
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.numerics.masks import anywhere, everywhere

from .bounds import Tier
from .filled_case import FilledCase
from .grading import LOST_DIGITS, Grade, Grader
from .gross import gross_error
from .symptoms import Symptom
from .trials import CHEAP, Care
from .verdict import Mismatch

VANISHED = 0.5  # the total of subnormals whose loss is worth a finding


@dataclass(frozen=True)
class ValueVerdict:
    mismatch: Mismatch | None = None
    conclusive: bool = True  # whether a pass says anything
    closeness: float = 0.0


def mismatch_in(
    filled: FilledCase, symptom: Symptom, stage: Stage, got: str, want: str, item: Item | None = None
) -> Mismatch:
    """It is major on ordinary input."""
    return Mismatch(symptom, stage, filled.expectation.ordinary, got, want, item)


def judge_values(filled: FilledCase, item: Item, tensor: Tensor | None, care: Care) -> ValueVerdict | None:
    """None if no element has an answer."""
    e = filled.expectation
    if everywhere(e.answers[item].free):
        return None
    if e.beyond_reference:
        return ValueVerdict(conclusive=False)
    got = np.zeros(e.want[item].shape) if tensor is None else np.real(tensor.values)
    if filled.precision.short_range and (vanished := _vanished(filled, item, got)):
        return ValueVerdict(vanished)
    if e.huge and e.answers[item].groups is None:
        return _of_huge(filled, item, got, absent=tensor is None)
    grader = Grader(filled.bounds, item, got)
    for tier, trials in CHEAP:
        if (grade := grader.grade(tier, trials)) != Grade.DOUBTFUL:
            return ValueVerdict(gross_error(filled, grader, care) if trials else None, bool(grade == Grade.AGREED))
    if filled.inputs.period:  # where rows repeat, one trial is as good as many, and costs as much too
        care = "quick"
    # A failure gets as many trials as its severity calls for and its size affords.
    trials = grader.climb("textbook", 1, (128, 32, 16)[(filled.case.size > 2000) + (not e.ordinary)], care)
    if grader.within("textbook", trials):
        if gross := gross_error(filled, grader, care):
            return ValueVerdict(gross)
        careful = grader.climb("careful", 2, 4 if care == "quick" else 8, care, LOST_DIGITS)
        if (grade := grader.grade("textbook", trials, careful)) == Grade.LOSSY:
            return ValueVerdict(_element(filled, grader, "careful", careful))
        return ValueVerdict(None, bool(grade == Grade.AGREED), float(grader.worst("textbook", trials)))
    if tensor is None:
        return ValueVerdict(_no_derivative(filled, item))
    if filled.integer and tensor.dtype not in PRECISIONS:
        want = "a float dtype, or a refusal"
        return ValueVerdict(mismatch_in(filled, Symptom.TRUNCATED, "forward", tensor.dtype, want, item))
    return ValueVerdict(_element(filled, grader, "textbook", trials))


def _no_derivative(filled: FilledCase, item: Item) -> Mismatch:
    noun = "gradient" if (stage := filled.stage(item)) == "gradient" else "derivative"
    return mismatch_in(filled, Symptom.NO_DERIVATIVE, stage, f"no {noun}", f"a {noun}", item)


def _of_huge(filled: FilledCase, item: Item, got: Values, *, absent: bool) -> ValueVerdict:
    if (worst := filled.spread.settled(item, got)).excess <= 1:
        return ValueVerdict(conclusive=worst.tells)
    if absent:
        return ValueVerdict(_no_derivative(filled, item))
    index = tuple(int(i) for i in np.unravel_index(worst.position, got.shape))
    value, want = float(got[index]), float(filled.expectation.want[item][index])
    symptom = _symptom(value, want)
    major = filled.expectation.ordinary and symptom is not Symptom.WRONG_SPECIAL
    found = Mismatch(symptom, filled.stage(item), major, value, want, item, index, worst.allowed, worst.excess)
    return ValueVerdict(replace(found, reach=worst.reach))


def _symptom(value: float, want: float) -> Symptom:
    if not np.isfinite(want):
        return Symptom.WRONG_SPECIAL
    return Symptom.WRONG_NUMBER if np.isfinite(value) else Symptom.NON_FINITE


def _vanished(filled: FilledCase, item: Item, got: Values) -> Mismatch | None:
    """Each subnormal may be flushed. But a result of nothing but zeros, whose true values add up, is lost."""
    e, tiny = filled.expectation, filled.precision.tiny
    if got.size * tiny < VANISHED or anywhere(got) or not (want := np.abs(e.want[item])).max() < tiny:
        return None
    if want.sum() < VANISHED or not everywhere(filled.bounds.at(item, "careful", 2) <= want.max() / LOST_DIGITS):
        return None
    index = tuple(int(i) for i in np.unravel_index(np.argmax(want), got.shape))
    true = float(e.want[item][index])
    allowed = abs(true) / LOST_DIGITS
    return Mismatch(Symptom.VANISHED, filled.stage(item), e.ordinary, 0.0, true, item, index, allowed, LOST_DIGITS)


@np.errstate(all="ignore")
def _element(filled: FilledCase, grader: Grader, tier: Tier, trials: int) -> Mismatch:
    """The worst by this tier's bound. Beyond the careful one alone, it has only lost digits."""
    item, answer, got = grader.item, grader.answer, grader.got
    excess, bound = grader.excess(tier, trials), filled.bounds.at(item, tier, trials)
    # A wrong special value is never major, so it must not stand in for a wrong number beside it.
    numbers = np.where(np.isfinite(answer.want), excess, 0)
    index = tuple(int(i) for i in np.unravel_index(np.argmax(numbers if numbers.max() > 1 else excess), got.shape))
    value, want, allowed = got[index], answer.want[index], bound[index]
    if answer.groups is None and answer.low[index] < answer.high[index] and np.isfinite(value):
        want = np.clip(value, answer.low[index], answer.high[index])  # of the right answers, the nearest
    symptom = Symptom.LOST_DIGITS if tier == "careful" else _symptom(value, want)
    if symptom is Symptom.WRONG_NUMBER and answer.groups is not None and grader.error[index] <= allowed:
        symptom = Symptom.WRONG_TOTAL
        value, want, allowed = (total[index] for total in grader.totals(bound))
    major = filled.expectation.ordinary and symptom not in (Symptom.LOST_DIGITS, Symptom.WRONG_SPECIAL)
    if major and filled.case.derivative and symptom is Symptom.WRONG_NUMBER:
        major = not (grader.error[excess > 1] <= _negligible(filled, answer.want)).all()
    off = grader.error / np.maximum(np.abs(answer.want), 1)
    reach = float(off[(excess > 1) & np.isfinite(off)].max(initial=0))
    found = Mismatch(symptom, filled.stage(item), major, float(value), float(want), item, index, float(allowed))
    return replace(found, excess=float(excess[index]), reach=reach)


def _negligible(filled: FilledCase, want: Values) -> float:
    """One rounding of a higher derivative's largest element, or of what a slope of 1 would give in its direction."""
    inputs = filled.inputs
    sizes = [
        [np.abs(x).max(initial=0) for x in own if x is not None]
        for own in (inputs.tangents.values(), inputs.cotangents)
    ]
    unit = np.prod([max(own, default=1) for own in sizes])
    return float(filled.precision.eps * max(unit, np.abs(want[np.isfinite(want)]).max(initial=0)))
