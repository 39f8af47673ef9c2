"""A witness's root: what tells its defect from all others. It must come out the same from any witness of the defect,
so it takes from the diagnosis only the class of the cause, and from the probes only what they have proven."""

from __future__ import annotations

from layerdiff.cases.declare.catalogue import Op
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch, stored_symptom
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.defect import stem
from layerdiff.reports.model.measure import NON_FINITE, exception_symptom
from layerdiff.reports.model.trigger import DTYPE, ORDINARY, PRECISION

from .facts import MIXED_DTYPES
from .probing import Probed

_OF_INPUT = {"empty": Cause.EMPTY_INPUT, "infinite": Cause.INFINITE_INPUT, "huge": Cause.OVERFLOW}
# An op's output and its gradient have kernels of their own, each of which can have such a fault without the other.
_BY_PASS = (Cause.WRONG_FORMULA, Cause.NARROW_ACCUMULATOR, Cause.MEMORY_LAYOUT, Cause.TIE_OR_KINK)
# Their trigger is a dtype and no more, and they come from how a framework writes a whole family of ops.
_OF_DTYPE_ALONE = (Cause.INTEGER_TRUNCATION, Cause.FLOAT32_PRECISION)
_PASSES = {"forward": "output", "gradient": "gradient"}


def of_probed(op: Op, mismatch: Mismatch, cause: str, probed: Probed, *, follows: bool) -> str:
    """`follows` says that the output is wrong too."""
    of_values = mismatch.symptom.has(Sign.NUMERIC) or mismatch.symptom is Symptom.VANISHED
    mixed = PRECISION in probed.proven and MIXED_DTYPES in probed.clause.words_of(PRECISION)
    if mixed and not of_values and not mismatch.symptom.has(Sign.FATAL) and mismatch.major:
        return _root(Cause.MIXED_DTYPES, op)  # one rule of promotion is missing, wherever that shows
    if mismatch.symptom in (Symptom.RAISED, Symptom.LIMITED):
        return _root(mismatch.symptom.about.cause or cause, op, stored_symptom(mismatch))
    if DTYPE in probed.proven:
        return _root(Cause.INTEGER_TRUNCATION, op)
    if not of_values:
        return _root(cause, op)
    cause = _of_values(op, mismatch, cause, probed)
    arguments = sorted(fact.partition(" ")[2] for fact in probed.proven if fact.startswith(("option ", "tensor ")))
    if cause == Cause.WRONG_FORMULA and arguments:  # so one trigger joins its stages
        return _root(cause, op, ", ".join(arguments))
    stage = _PASSES.get("forward" if follows else mismatch.stage, "higher derivative")
    return _root(cause, op, stage if cause in _BY_PASS else "")


def of_minor(op: Op, mismatch: Mismatch, cause: str, unusual: str) -> str:
    """`unusual` says what keeps its input from being ordinary."""
    numeric = mismatch.symptom.has(Sign.NUMERIC)
    if unusual == "empty" or (unusual == "infinite" and numeric):
        return _root(_OF_INPUT[unusual], op)
    if mismatch.symptom is Symptom.RAISED:
        return _root(Cause.EXCEPTION, op, exception_symptom(str(mismatch.got), in_detail=True))
    if numeric and shared_traits(cause) & (Trait.ROUNDING | Trait.VAGUE) and cause != Cause.FLOAT32_PRECISION:
        lost = unusual == ORDINARY and stored_symptom(mismatch) != NON_FINITE
        return _root(Cause.CANCELLATION if lost else Cause.OVERFLOW, op)
    return _root(cause, op)


def _of_values(op: Op, mismatch: Mismatch, cause: str, probed: Probed) -> str:
    kinds, traits = {fact.partition(" ")[0] for fact in probed.proven}, shared_traits(cause)
    if "layout" in kinds and "call" not in kinds:
        return Cause.MEMORY_LAYOUT
    rounding = Trait.ROUNDING in traits and cause != Cause.FLOAT32_PRECISION
    by_size = rounding or cause == Cause.ALL_ZEROS or "call" in kinds
    if by_size and (cause == Cause.NARROW_ACCUMULATOR if probed.long_sum is None else probed.long_sum):
        return Cause.NARROW_ACCUMULATOR
    if not (rounding or Trait.FORMULA in traits):
        return cause
    if op.ties and mismatch.stage != "forward" and ("gap" in kinds or not (probed.plain or "option" in kinds)):
        return Cause.TIE_OR_KINK
    if probed.plain and (cause == Cause.WRONG_IN_THIS_DTYPE or not rounding or kinds & {"option", "tensor"}):
        return Cause.WRONG_FORMULA
    if stored_symptom(mismatch) == NON_FINITE:  # either at a special point such as 0, or at the end of the range
        special = any(one.among and one.fact.startswith("values") for one in probed.clause.conditions)
        return Cause.NAN_OR_INF if special and cause != Cause.OVERFLOW else Cause.OVERFLOW
    if cause == Cause.OVERFLOW and "spread" not in kinds:
        return cause
    return Cause.CANCELLATION if rounding or "spread" in kinds else Cause.WRONG_FORMULA


def _root(cause: str, op: Op, particulars: str = "") -> str:
    if cause in _OF_DTYPE_ALONE or (cause, op.family) == (Cause.NARROW_ACCUMULATOR, "loss"):  # losses reduce alike
        return f"{cause}; {op.family} ops"
    return "; ".join(filter(None, (str(cause), stem(op.name), particulars)))
