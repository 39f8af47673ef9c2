"""Look for another definition of an op that explains a mismatch."""

from __future__ import annotations

from layerdiff.adapters.call import Observation
from layerdiff.cases.model.dtypes import SINGLE
from layerdiff.examine.unit_values import redrawn
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.judge.judging import explained_by, verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.targets.subject import Subject

from .other_definitions import other_definitions


def convention_of(subject: Subject, filled: FilledCase, seen: Observation, mismatch: Mismatch) -> str | None:
    """Another definition under which the whole observation is right: a known one, or an option left unread."""
    item = mismatch.item or 0
    # A function that works in float32 follows its convention only that closely.
    coarse = filled.precision.double and not explained_by(filled.in_single, "textbook", seen, item)
    for other in other_definitions(filled.op, filled.case):
        if not ((exact := if_valid(other.op, other.of(filled.case))) and _nearer(exact, mismatch)):
            continue
        for precision in (None, SINGLE) if coarse else (None,):
            alternative = exact.in_single if precision else exact
            if not (explained_by(alternative, "textbook", seen, item) and _fits(alternative, seen)):
                continue
            # On one small case, many definitions agree by chance.
            if all(
                _fits(FilledCase(other.op, other.of(more), precision), subject.observe(FilledCase(filled.op, more)))
                for more in (redrawn(filled, scale, 0) for scale in (1, 0.03, 0.001))
            ):
                return other.words
    return None


def _fits(alternative: FilledCase, seen: Observation) -> bool:
    return not any(
        m.symptom in (Symptom.WRONG_NUMBER, Symptom.WRONG_SHAPE)
        for m in verdict_of(alternative, seen, care="quick").mismatches
    )


def _nearer(alternative: FilledCase, mismatch: Mismatch) -> bool:
    """Whether its answer is far nearer to the wrong element. One with a wider bound would match anything."""
    want = alternative.expectation.want.get(mismatch.item or 0)
    if want is None or isinstance(mismatch.got, str):
        return want is not None
    if len(mismatch.index) != want.ndim or any(i >= n for i, n in zip(mismatch.index, want.shape, strict=True)):
        return False
    return bool(abs(want[mismatch.index] - mismatch.got) < abs(float(mismatch.want) - mismatch.got) / 4)
