"""Errors that are plain to see, where a careful algorithm is right. No standard algorithm excuses those.

docs/bounds.md gives the rules.
"""

from __future__ import annotations

import numpy as np

from layerdiff import deadline
from layerdiff.cases.declare.catalogue import Item, Tensors
from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.masks import anywhere, finite
from layerdiff.numerics.noise import Arithmetic, noisy

from .bounds import Tier
from .expectation import Expectation
from .filled_case import FilledCase
from .grading import GROSS, LOST_DIGITS, VISIBLE, Grader
from .symptoms import Symptom
from .trials import Care, rungs
from .verdict import Mismatch

MARGIN = 4.0  # how many times its bound a careful algorithm may be off, and still be called right beside such an error
TAME = 0.01  # the size of input on which no formula saturates
NOISE = 1e-13  # of the largest element: what the reference leaves of a total that is zero
TERM_TRIALS = 3  # the fourth trial rounds, and so may leave no error to measure


@np.errstate(all="ignore")
def gross_error(filled: FilledCase, grader: Grader, care: Care) -> Mismatch | None:
    """Of a result that is within its bounds."""
    e, item, error = filled.expectation, grader.item, grader.error
    if filled.case.derivative or filled.precision.stores_only or grader.answer.want.dtype.kind != "f":
        return None
    size, rounding = _largest(grader.answer.want), LOST_DIGITS * filled.precision.eps
    if error.max(initial=0) <= GROSS * size or not e.ordinary:
        return None
    unit = max(_largest(dy) for dy in e.inputs.cotangents if dy is not None) if isinstance(item, str) else 1.0
    visible = max(GROSS * size, max(VISIBLE, rounding) * unit, filled.precision.tiny)
    gross = (error > visible) & np.isfinite(grader.answer.want)
    # A framework may round input of mixed dtypes before it starts.
    as_given = filled.uniform and filled.case.floats == {filled.precision.name}
    gross, bound = _beyond(grader, gross, "as given" if as_given else "careful", care)
    if not anywhere(gross):
        return None
    terms = unit * _gain(e, item) * _count(e, item)
    major, wider = _beyond(grader, gross & (error > rounding * terms), "careful", care)
    if anywhere(major):
        major = major & (error > MARGIN * grader.bounds.multiple * _backward_rounding(e, item))
    if anywhere(major):
        gross, bound = major, wider
    index = tuple(int(i) for i in np.unravel_index(np.argmax(np.where(gross, error, 0)), error.shape))
    got, want, allowed = float(grader.got[index]), float(grader.answer.want[index]), float(bound[index])
    off = error / np.maximum(np.abs(grader.answer.want), 1)
    reach = float(off[gross & np.isfinite(off)].max(initial=0))
    where = Symptom.GROSS, filled.stage(item), bool(anywhere(major))
    return Mismatch(*where, got, want, item, index, allowed, float(error[index] / allowed), reach=reach)


def _largest(x: Values) -> float:
    return float(np.abs(finite(x)).max(initial=0))


def _beyond(grader: Grader, among: Values, tier: Tier, care: Care) -> tuple[Values, Values]:
    """Those of these elements that are far past a tier's bound, and how far an element may be."""
    bound = np.zeros(among.shape)
    for trials in rungs(1, 8 if care == "quick" else 32):
        if not anywhere(among):
            break
        bound = MARGIN * grader.bounds.at(grader.item, tier, trials)
        if tier == "careful":
            bound = _shared_by_ties(bound, grader.answer.want)
        among = among & (grader.error > bound)
    return among, bound


def _shared_by_ties(bound: Values, want: Values) -> Values:
    """Which of many tied elements a trial favours is chance, so each has the bound of all. Zeros show no tie."""
    values, labels = np.unique(want.ravel(), return_inverse=True)
    widest = np.zeros(values.shape, bound.dtype)
    np.maximum.at(widest, labels, bound.ravel())
    return np.where(want == 0, bound, widest[labels].reshape(bound.shape))


def _backward_rounding(e: Expectation, item: Item) -> Values:
    """What a standard backward pass loses though the forward pass is exact: a rounding of the terms that it adds.

    Only the steps that depend on the incoming gradient get noise. Unlike `_gain`, this sees terms whose total is zero.
    """
    lost = np.zeros(e.want[item].shape)
    for algorithm in e.op.standard if isinstance(item, str) and not e.op.program else ():
        exact = e.evaluate(e.inputs.tensors, algorithm=algorithm)[item]
        for trial in range(TERM_TRIALS):
            deadline.check()
            arithmetic = Arithmetic(e.precision, trial, flush=False)
            cotangents = [noisy(dy, arithmetic) for dy in e.inputs.cotangents]
            moved = e.evaluate(e.inputs.tensors, cotangents, algorithm=algorithm)[item]
            lost = np.maximum(lost, np.abs(finite(np.asarray(moved - exact))))
    return lost


def _count(e: Expectation, item: Item) -> float:
    """How many terms an element adds up, on average. On equal rows, those of a parameter's gradient round alike."""
    incoming = sum(dy.size for dy in e.inputs.cotangents if dy is not None) if isinstance(item, str) else 0
    return max(incoming / e.want[item].size, 1.0)


def _gain(e: Expectation, item: Item) -> Values:
    """By how much large inputs scale up the terms of a result, which may be far larger than their total.

    An input counts if the result grows with it while all are too small to saturate anything. For an element that
    grows as its square or cube, as self-attention's gradients do with the input, it counts that many times.
    """
    large = {name: size for name in e.inputs.floats if (size := float(e.inputs.size_of(name))) > 1}
    tame: Tensors = {
        **e.inputs.tensors,
        **{name: e.inputs.floats[name] * (TAME / size) for name, size in large.items()},
    }

    def result(tensors: Tensors) -> Values:
        try:
            return np.abs(finite(e.evaluate(tensors)[item]))
        except ValueError:  # such values are outside the op's domain
            return np.full(e.want[item].shape, np.nan)

    usual = result(tame)
    gain, top = np.ones(usual.shape), usual.max()
    for name, size in large.items():
        halved = result({**tame, name: tame[name] / 2})
        grows = not abs(halved.max() - top) < top / 10
        degree = np.where(halved > NOISE * top, np.round(np.log2(usual / halved)), 0)
        gain = gain * size ** np.clip(degree, int(grows), 3)
    return gain
