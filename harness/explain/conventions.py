"""Look for another definition of an op that explains a mismatch."""

from __future__ import annotations

from dataclasses import replace

from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import OPS, Convention
from layerdiff.examine.unit_values import redrawn
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.judge.judging import explained_by, verdict_of
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.reference.definition import REQUIRED
from layerdiff.targets.subject import Subject


def convention_of(subject: Subject, filled: FilledCase, seen: Observation, mismatch: Mismatch) -> str | None:
    """Another definition under which the whole observation is right: a known one, or an option left unread."""
    op, options, item = filled.op, filled.inputs.options, mismatch.item or 0
    unread = [
        Convention({name: not value if isinstance(value, bool) else default})
        for name, value in options.items()
        if (default := op.definition.options[name]) is not REQUIRED and (value != default or isinstance(value, bool))
    ]
    for convention in (*op.conventions(options), *unread):
        other = OPS[convention.op] if convention.op else op
        changed = {
            k: v for k, v in {**filled.case.options, **convention.options}.items() if k in other.definition.options
        }
        case = replace(filled.case, op=other.name, options=changed)
        alternative = if_valid(other, case)
        if not (alternative and _nearer(alternative, mismatch) and explained_by(alternative, "textbook", seen, item)):
            continue
        # On one small case, many definitions agree by chance.
        others = (redrawn(filled, scale, 0) for scale in (1, 0.03, 0.001))
        if _fits(alternative, seen) and all(
            _fits(
                FilledCase(other, replace(more, op=other.name, options=changed)), subject.observe(FilledCase(op, more))
            )
            for more in others
        ):
            return str(convention)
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
