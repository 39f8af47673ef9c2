"""A trigger: what a case must be like for a defect to show. docs/triggers.md lists the facts that it can speak of."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from .causes import Cause, Trait, shared_traits
from .measure import NON_FINITE, NUMBER, NUMERIC, Measure

DTYPE, STAGE, SYMPTOM, SEVERITY, PRECISION, INPUT = "dtype", "stage", "symptom", "severity", "precision", "input"
CAUSE, ERROR, PLAIN_ERROR = "cause", "error", "error on plain values"
ORDINARY = "ordinary"  # of an input
OF_THE_FAILURE = (SYMPTOM, SEVERITY, CAUSE, ERROR, PLAIN_ERROR)  # the other facts are known before the case is run
ALWAYS, SOMETIMES, UNPROBED = FAILS = "always", "sometimes", "not probed"

OTHER_VALUES = 100  # how many times further off than the worst that was seen another case may be
NEAR = 4  # two limits within this factor are taken for one


@dataclass(frozen=True)
class Condition:
    """A fact has one of these words, or else a number in this range."""

    fact: str  # such as "dtype" or "layout of x"
    among: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        return -math.inf if self.least is None else self.least, math.inf if self.most is None else self.most

    def widened(self, other: Condition) -> Condition:
        least, most = min(self.span[0], other.span[0]), max(self.span[1], other.span[1])
        among = tuple(dict.fromkeys((*self.among, *other.among)))
        return Condition(self.fact, among, *(limit if math.isfinite(limit) else None for limit in (least, most)))

    def includes(self, other: Condition) -> bool:
        return bool(self.among) == bool(other.among) and self.widened(other) == self

    def is_near(self, other: Condition) -> bool:
        if self.among or other.among:
            return bool(self.among) == bool(other.among)
        pairs = zip(self.span, other.span, strict=True)
        return self.fact in OF_THE_FAILURE or all(a == b or (b and 1 / NEAR <= a / b <= NEAR) for a, b in pairs)


@dataclass(frozen=True)
class Clause:
    """One way to meet a trigger, which takes all of its conditions."""

    conditions: tuple[Condition, ...]
    fails: str = UNPROBED  # "always" if every probe that met them failed

    @property
    def by_fact(self) -> Mapping[str, Condition]:
        return {condition.fact: condition for condition in self.conditions}

    def words_of(self, fact: str) -> tuple[str, ...]:
        return self.by_fact[fact].among if fact in self.by_fact else ()

    def includes(self, other: Clause) -> bool:
        theirs = other.by_fact
        return all(own.fact in theirs and own.includes(theirs[own.fact]) for own in self.conditions)

    def widened(self, other: Clause) -> Clause | None:
        """One clause for both, if they speak of the same facts and differ little."""
        theirs = other.by_fact
        if theirs.keys() != self.by_fact.keys() or (self.fails == UNPROBED) != (other.fails == UNPROBED):
            return None
        differing = {own.fact for own in self.conditions if own != theirs[own.fact]}
        if self.fails == UNPROBED and len(differing) > 1 and not self.words_of(INPUT):
            return None  # nothing says that they can be mixed
        # Minor faults may be. But NaN on ordinary input and a wrong number on huge input must not cover lost digits.
        if {INPUT, SYMPTOM} <= differing and ORDINARY in (*self.words_of(INPUT), *other.words_of(INPUT)):
            return None
        if not all(own.is_near(theirs[own.fact]) for own in self.conditions):
            return None
        conditions = tuple(own.widened(theirs[own.fact]) for own in self.conditions)
        return Clause(conditions, self.fails if self.fails == other.fails else SOMETIMES)


@dataclass(frozen=True)
class Trigger:
    words: str
    clauses: tuple[Clause, ...]  # a case must meet any one of them


def joined(clauses: Iterable[Clause]) -> tuple[Clause, ...]:
    """As few as say the same, in the order in which they came."""
    kept: list[Clause] = []
    for clause in clauses:
        for position, old in enumerate(kept):
            if both := _as_one(old, clause):
                kept[position] = both
                break
        else:
            kept.append(clause)
    return tuple(kept)


def _as_one(old: Clause, new: Clause) -> Clause | None:
    for wide, narrow in ((old, new), (new, old)):
        if (wide.fails == UNPROBED) == (narrow.fails == UNPROBED) and wide.includes(narrow):
            return replace(wide, fails=SOMETIMES) if narrow.fails == SOMETIMES else wide
    return old.widened(new)


def placed(dtype: str, stage: str, major: bool, *symptoms: str) -> list[Condition]:
    """The conditions that every clause has. A major fault may show on input that is not ordinary too."""
    conditions = [Condition(DTYPE, (dtype,)), Condition(STAGE, (stage,))]
    conditions += [Condition(SYMPTOM, tuple(dict.fromkeys(symptoms)))] if all(symptoms) else []
    return conditions if major else [*conditions, Condition(SEVERITY, ("minor",))]


def error_limits(cause: str, measure: Measure) -> list[Condition]:
    """So that a slight fault covers no gross one. No error counts for more than 1."""
    # In rounding the values decide the error, and cancellation may strike a plain value by chance.
    errors = {
        PLAIN_ERROR: None if cause in (Cause.CANCELLATION, Cause.NOT_REPEATABLE) else measure.plain,
        ERROR: None if Trait.ROUNDING in shared_traits(cause) else measure.worst,
    }
    limits = {fact: float(f"{error * OTHER_VALUES:.1e}") for fact, error in errors.items() if error is not None}
    return [Condition(fact, most=most) for fact, most in limits.items() if most < 1 and measure.symptom in NUMERIC]


def classes_of(cause: str) -> tuple[str, ...]:
    """One defect gets different causes from different cases, but of one class. Some causes are a class alone."""
    classes = (trait for trait in Trait.CLASSES if trait in shared_traits(cause))
    return tuple(str(trait.name).lower().replace("_", " ") for trait in classes) or (cause,)


def unprobed_clause(dtype: str, stage: str, major: bool, cause: str, measure: Measure) -> Clause:
    """What can be said of a fault whose witness was only measured and diagnosed."""
    traits, numeric = shared_traits(cause), measure.symptom in NUMERIC
    either = numeric and (cause == Cause.OVERFLOW or Trait.PROVEN in traits)
    conditions = placed(dtype, stage, major, measure.symptom, *((NUMBER, NON_FINITE) if either else ()))
    if measure.only_with:
        conditions.append(Condition(PRECISION, (measure.only_with,)))
    if numeric and Trait.VAGUE not in traits:
        conditions.append(Condition(CAUSE, classes_of(cause)))
    return Clause((*conditions, *error_limits(cause, measure)))
