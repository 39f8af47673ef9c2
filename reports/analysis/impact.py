"""What a witness means for someone who meets it."""

from __future__ import annotations

from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.defect import Impact, Member
from layerdiff.reports.model.measure import NUMBER, NUMERIC
from layerdiff.reports.model.trigger import INPUT, ORDINARY

# An error below these is a loss of digits. It is |got - want| / max(|want|, 1).
_SLIGHT, _SLIGHT_IN_16_BITS = 1e-3, 0.05
_OF_TYPES = (
    Cause.WRONGLY_INFERRED,
    Cause.SHAPE_NOT_INFERRED,
    Cause.WEAK_TYPE,
    Cause.RETRACING,
    Cause.STATE_CHANGES_DTYPE,
)
_OF_DIGITS = (Cause.CANCELLATION, Cause.DOCUMENTED_TRADE, Cause.FLOAT32_PRECISION, Cause.NOT_REPEATABLE)


def cause_of(member: Member) -> str:
    """That of its defect."""
    return member.root.partition(";")[0]


def error_of(member: Member) -> float:
    """From 0 to 1, which is also that of whatever is no number."""
    measure = member.witness.measure
    return min(measure.worst or measure.error or 0, 1) if measure.symptom == NUMBER else 1


def impact_of(member: Member) -> Impact:
    finding, witness = member
    cause, traits = cause_of(member), shared_traits(witness.cause)
    if cause == Cause.LIMIT:
        return Impact.LIMIT
    if Trait.FATAL in traits or (member.major and witness.cause in (Cause.INPUT_CHANGED, Cause.NOT_REPEATABLE)):
        return Impact.CRASH
    inputs = {word for clause in member.trigger for word in clause.words_of(INPUT)}
    if not member.major and ((inputs and ORDINARY not in inputs) or cause == Cause.EMPTY_INPUT):
        return Impact.EDGE_CASE
    if finding.kind == "error" or witness.cause == Cause.CANNOT_BE_INFERRED:
        return Impact.REFUSAL
    if witness.cause in _OF_TYPES or (finding.kind == "dtype" and cause != Cause.INTEGER_TRUNCATION):
        return Impact.WRONG_TYPE
    if cause in (Cause.BREAKDOWN, Cause.UNLIKE_REVERSE_MODE):
        return Impact.LARGE_LOSS if cause == Cause.BREAKDOWN else Impact.WRONG_RESULT
    if not member.major:
        return Impact.LOST_DIGITS if cause in _OF_DIGITS or witness.trigger else Impact.EDGE_CASE
    rounding = shared_traits(cause) & (Trait.ROUNDING | Trait.OTHER_FUNCTION) == Trait.ROUNDING
    if not rounding and (witness.measure.plain or witness.measure.symptom not in NUMERIC):
        return Impact.WRONG_RESULT
    slight = _SLIGHT_IN_16_BITS if finding.dtype.endswith("16") else _SLIGHT
    return Impact.LOST_DIGITS if error_of(member) < slight or cause == Cause.FLOAT32_PRECISION else Impact.LARGE_LOSS
