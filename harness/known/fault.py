"""How one witness fails, and whether it has got worse."""

from __future__ import annotations

from dataclasses import dataclass

from layerdiff.cases.model import ids
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.finding import Finding, Witness
from layerdiff.reports.model.measure import NUMERIC, Measure, same_symptom
from layerdiff.reports.model.trigger import OTHER_VALUES, Clause, unprobed_clause
from layerdiff.triggers.facts import Facts

SAME_CASE = 8  # how many times its error may grow before a witness is worse


@dataclass(frozen=True)
class Fault:
    dtype: str
    stage: str
    major: bool
    cause: str
    measure: Measure

    @classmethod
    def of(cls, finding: Finding, witness: Witness) -> Fault:
        return cls(finding.dtype, finding.stage, finding.severity == "major", witness.cause, witness.measure)

    @property
    def erratic(self) -> bool:
        return Trait.ERRATIC in shared_traits(self.cause)

    @property
    def clause(self) -> Clause:
        """What it covers if it has no trigger."""
        return unprobed_clause(self.dtype, self.stage, self.major, self.cause, self.measure)

    def facts(self, case: str) -> Facts:
        try:
            decoded = ids.decode(case)
        except ids.CaseIdError:  # a user's tensors, which are in a file
            decoded = None
        return Facts.of_failure(decoded, self.dtype, self.stage, self.major, self.cause, self.measure)


def worsened(old: Fault, new: Fault) -> str:
    """How the same case now fails otherwise, or far more. Empty if it does not."""
    was, now = old.measure, new.measure
    if old.stage != new.stage:
        return f"now it fails in the {new.stage} stage: {now.symptom}"
    if old.cause == new.cause and old.erratic and {was.symptom, now.symptom} <= set(NUMERIC):
        # That two faults come and go does not make them one: a slight race is no excuse for junk.
        return _grown("error", was.worst, now.worst, OTHER_VALUES) if old.cause == Cause.NOT_REPEATABLE else ""
    if old.major != new.major and new.cause != Cause.LIMIT:
        return "was minor, now major" if new.major else "was major, now minor"
    if not same_symptom(was.symptom, now.symptom):
        return f"was {was.symptom}, now {now.symptom}"
    if was.plain == 0 and now.plain:
        return "plain values now fail too"
    plain = _grown("error on plain values", was.plain, now.plain, SAME_CASE)
    return plain or _grown("error", was.error, now.error, SAME_CASE)


def _grown(what: str, was: float | None, now: float | None, factor: float) -> str:
    return f"{what} was {was:.2g}, now {now:.2g}" if was is not None and now is not None and now > factor * was else ""
