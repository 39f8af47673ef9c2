"""Whether a wrong result comes and goes, or is as wrong on every call."""

from __future__ import annotations

import numpy as np

from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import Values
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.judging import as_seen, difference, explained_by
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.targets.subject import Subject

SHARE = 0.05  # of an error. Calls that differ by less do not explain it: they round one wrong value differently.


def comes_and_goes(subject: Subject, filled: FilledCase, mismatch: Mismatch, item: Item, seen: Observation) -> bool:
    """`seen` is a second observation of the case.

    Sums in another order, as atomic additions make them, differ within the bounds, and are the cause of nothing.
    Memory that is read before it is written may hold the same twice in a row, so the first result counts too.
    """
    if seen.mishap:
        return False
    if (second := _values(filled, seen, item)) is None:
        return True
    error = abs(float(mismatch.got) - float(mismatch.want))
    slack = SHARE * error if np.isfinite(error) else 0.0
    if mismatch.symptom is Symptom.WRONG_TOTAL:  # its `got` is no element's
        if explained_by(filled, "textbook", seen, item):
            return True
    elif _apart(np.float64(mismatch.got), second[mismatch.index], 2 * mismatch.allowed + slack):
        return True
    again = subject.observe(filled)
    if (third := _values(filled, again, item)) is None or not difference(filled, seen, again, item):
        return False
    judged = as_seen(filled, seen)
    answer, bound = judged.expectation.answers[item], judged.bounds.at(item, "textbook", 8)
    # At a tie, two right results may be far apart.
    wrong = (answer.distance(second, judged.precision) > bound) | (answer.distance(third, judged.precision) > bound)
    return bool((wrong & _apart(second, third, 2 * bound + slack)).any())


@np.errstate(invalid="ignore")  # junk may hold a signalling NaN
def _values(filled: FilledCase, seen: Observation, item: Item) -> Values | None:
    tensor = filled.results(seen).get(item)
    if tensor is None or tensor.values.shape != filled.expectation.want[item].shape:
        return None
    return np.real(tensor.values).astype(np.float64)


@np.errstate(all="ignore")
def _apart(a: Values | np.float64, b: Values, allowed: Values | float) -> Values:
    return np.asarray((np.abs(a - b) > allowed) | (np.isnan(a) != np.isnan(b)) | (np.isinf(a) != np.isinf(b)))
