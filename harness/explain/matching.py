"""Whether a fault is one that was seen before. docs/known-findings.md gives these rules in words."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from layerdiff.cases.model.dtypes import INTEGER, PRECISIONS, SINGLE
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.measure import NUMBER, NUMERIC, Measure, same_symptom

SAME_CASE = 8  # how many times its error may grow before a witness is worse
OTHER_CASE = 100  # and how far other values may go beyond the worst that was seen
SLIGHT = 256  # roundings


INCLUDED = {"mixed dtypes": {"mixed dtypes", "mixed precision"}}  # autocast hands a kernel mixed dtypes


@dataclass(frozen=True)
class Fault:
    """One way in which a function fails. Faults are compared only within one function of one adapter."""

    dtype: str
    stage: str
    major: bool
    cause: str
    measure: Measure

    def has(self, trait: Trait) -> bool:
        """Whether its cause has."""
        return trait in shared_traits(self.cause)


def covering(known: Iterable[Fault], fault: Fault) -> Fault | None:
    return next((old for old in known if not beyond(old, fault)), None)


def beyond(old: Fault, new: Fault) -> str:
    """What sets a fault, seen on any case, apart from the old one. Empty if the old one covers it."""
    was, now = old.measure, new.measure
    promoted = (old.dtype, new.dtype, old.cause) == (SINGLE.name, INTEGER, new.cause)  # so it meets the same kernel
    if old.stage != new.stage or not (old.dtype == new.dtype or promoted):
        return "it is in another dtype or stage"
    numeric = was.symptom in NUMERIC and now.symptom in NUMERIC
    alike, shared = numeric and old.cause == new.cause, shared_traits(old.cause, new.cause)
    proven = alike and Trait.PROVEN in shared
    if not same_symptom(was.symptom, now.symptom) and not (proven or (alike and new.cause == Cause.OVERFLOW)):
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
    if not numeric or proven:
        return _more_erratic(old, new)
    # Cancellation is by its diagnosis rare and mild on plain values, and has no largest error on others.
    if new.cause != Cause.CANCELLATION and (reason := _on_plain_values(was, now, OTHER_CASE)):
        return reason
    if Trait.ROUNDING in shared:
        return ""
    related = alike or bool(shared & Trait.CLASSES)
    vague = old.has(Trait.VAGUE) or new.has(Trait.VAGUE)
    # A formula that is wrong on plain values is wrong on extreme ones too, under any name.
    if not (related or vague or (was.plain and not new.major)):
        return f"was {old.cause}, now {new.cause}"
    return _grown("error", was.worst, now.worst, OTHER_CASE if related else SAME_CASE)


def worsened(old: Fault, new: Fault) -> str:
    """The same for one witness, which has no excuse for differing."""
    was, now = old.measure, new.measure
    if old.stage != new.stage:
        return f"now it fails in the {new.stage} stage: {now.symptom}"
    if old.cause == new.cause and old.has(Trait.ERRATIC) and {was.symptom, now.symptom} <= set(NUMERIC):
        return _more_erratic(old, new)
    if old.major != new.major:
        return "was minor, now major" if new.major else "was major, now minor"
    if not same_symptom(was.symptom, now.symptom):
        return f"was {was.symptom}, now {now.symptom}"
    return _on_plain_values(was, now, SAME_CASE) or _grown("error", was.error, now.error, SAME_CASE)


def _more_erratic(old: Fault, new: Fault) -> str:
    """That two faults come and go does not make them one: a slight race is no excuse for junk."""
    both = old.cause == new.cause == Cause.NOT_REPEATABLE
    return _grown("error", old.measure.worst, new.measure.worst, OTHER_CASE) if both else ""


def _straddles(old: Fault, new: Fault) -> bool:
    """Whether one defect is minor on most draws and major on a rare one."""
    if new.measure.plain or Trait.ROUNDING not in shared_traits(old.cause, new.cause):
        return False
    precision = PRECISIONS.get(new.dtype)
    if new.cause == Cause.OVERFLOW:  # only a short range ends among ordinary values
        return old.cause in (Cause.OVERFLOW, Cause.NAN_OR_INF) and precision is not None and precision.short_range
    # Digits that the textbook formula loses too, and now a few more: the result is not grossly wrong.
    rounding = precision.eps if precision else 0
    slight = new.measure.symptom == NUMBER and (new.measure.worst or 0) <= min(SLIGHT * rounding, 0.05)
    return slight and old.cause == Cause.CANCELLATION and new.cause in (Cause.CANCELLATION, Cause.NARROW_ACCUMULATOR)


def _on_plain_values(was: Measure, now: Measure, factor: float) -> str:
    if was.plain == 0 and now.plain:
        return "plain values now fail too"
    return _grown("error on plain values", was.plain, now.plain, factor)


def _grown(what: str, was: float | None, now: float | None, factor: float) -> str:
    return f"{what} was {was:.2g}, now {now:.2g}" if was is not None and now is not None and now > factor * was else ""
