"""Whether a fault is one that was seen before. docs/known-findings.md gives these rules in words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .cases.dtypes import INTEGER, PRECISIONS
from .diagnosis import FORMULA, UNDIAGNOSED
from .measure import NUMBER, NUMERIC
from .reports.finding import Measure

SAME_CASE = 8  # how many times its error may grow before a witness is worse
OTHER_CASE = 100  # and how far other values may go beyond the worst that was seen
SLIGHT = 256  # roundings

# The names that one defect gets from different cases.
ROUNDING = {"overflow", "cancellation", "narrow accumulator", "float32 precision", "wrong in this dtype", "NaN or inf"}
CLASSES = (
    ROUNDING,
    {*FORMULA, "wrong in this dtype", "tie or kink", "fits no draw"},
    {"masking", "NaN or inf"},
    {"NaN lost", "NaN spreads", "infinite input"},
)
VAGUE = {"wrong for some values", "infinite input", UNDIAGNOSED, ""}  # given for want of anything sharper
ERRATIC = {"not repeatable", "memory layout", "crash", "hang", "wrong rate", "fits no draw"}  # they come and go
# A probe has borne these out, and then the values decide how far off the result is, and whether it is finite.
PROVEN = {"memory layout", "not repeatable", "narrow accumulator", "float32 precision", "masking", "integer truncation"}

INCLUDED = {"mixed dtypes": {"mixed dtypes", "mixed precision"}}  # autocast hands a kernel mixed dtypes


@dataclass(frozen=True)
class Fault:
    """One way in which a function fails. Faults are compared only within one function of one adapter."""

    dtype: str
    stage: str
    major: bool
    cause: str
    measure: Measure


def covering(known: Iterable[Fault], fault: Fault) -> Fault | None:
    return next((old for old in known if not beyond(old, fault)), None)


def beyond(old: Fault, new: Fault) -> str:
    """What sets a fault, seen on any case, apart from the old one. Empty if the old one covers it."""
    was, now = old.measure, new.measure
    promoted = (old.dtype, new.dtype, old.cause) == ("float32", INTEGER, new.cause)  # so it meets the same kernel
    if old.stage != new.stage or not (old.dtype == new.dtype or promoted):
        return "it is in another dtype or stage"
    numeric = was.symptom in NUMERIC and now.symptom in NUMERIC
    alike = numeric and old.cause == new.cause
    if not same_symptom(was.symptom, now.symptom) and not (alike and new.cause in {*PROVEN, "overflow"}):
        return f"was {was.symptom}, now {now.symptom}"
    if new.major and not old.major and not _straddles(old, new):
        return "was minor, now major"
    if (
        new.major
        and was.only_with
        and now.symptom
        and now.only_with not in INCLUDED.get(was.only_with, {was.only_with})
    ):
        return f"was only with {was.only_with}"
    if not numeric or (alike and new.cause in PROVEN):
        return ""
    # Cancellation is by its diagnosis rare and mild on plain values, and has no largest error on others.
    if new.cause != "cancellation" and (reason := _on_plain_values(was, now, OTHER_CASE)):
        return reason
    if {old.cause, new.cause} <= ROUNDING:
        return ""
    related = alike or any({old.cause, new.cause} <= names for names in CLASSES)
    # A formula that is wrong on plain values is wrong on extreme ones too, under any name.
    if not (related or {old.cause, new.cause} & VAGUE or (was.plain and not new.major)):
        return f"was {old.cause}, now {new.cause}"
    return _grown("error", was.worst, now.worst, OTHER_CASE if related else SAME_CASE)


def worsened(old: Fault, new: Fault) -> str:
    """The same for one witness, which has no excuse for differing."""
    was, now = old.measure, new.measure
    if old.stage != new.stage:
        return f"now it fails in the {new.stage} stage: {now.symptom}"
    if old.cause == new.cause and old.cause in ERRATIC and {was.symptom, now.symptom} <= set(NUMERIC):
        return ""
    if old.major != new.major:
        return "was minor, now major" if new.major else "was major, now minor"
    if not same_symptom(was.symptom, now.symptom):
        return f"was {was.symptom}, now {now.symptom}"
    return _on_plain_values(was, now, SAME_CASE) or _grown("error", was.error, now.error, SAME_CASE)


def same_symptom(one: str, other: str) -> bool:
    """One may lack the other's detail, or not be recorded at all."""
    short, long = sorted((one.casefold(), other.casefold()), key=len)
    return not short or long == short or long.startswith(f"{short}:")


def _straddles(old: Fault, new: Fault) -> bool:
    """Whether one defect is minor on most draws and major on a rare one."""
    if new.measure.plain or not {old.cause, new.cause} <= ROUNDING:
        return False
    if new.cause == "overflow":  # only float16's range ends among ordinary values
        return old.cause in ("overflow", "NaN or inf") and new.dtype == "float16"
    # Digits that the textbook formula loses too, and now a few more: the result is not grossly wrong.
    rounding = PRECISIONS[new.dtype].eps if new.dtype in PRECISIONS else 0
    slight = new.measure.symptom == NUMBER and (new.measure.worst or 0) <= min(SLIGHT * rounding, 0.05)
    return slight and old.cause == "cancellation" and new.cause in ("cancellation", "narrow accumulator")


def _on_plain_values(was: Measure, now: Measure, factor: float) -> str:
    if was.plain == 0 and now.plain:
        return "plain values now fail too"
    return _grown("error on plain values", was.plain, now.plain, factor)


def _grown(what: str, was: float | None, now: float | None, factor: float) -> str:
    return f"{what} was {was:.2g}, now {now:.2g}" if was is not None and now is not None and now > factor * was else ""
