"""The defects that one subject has shown on one op, and those that it is known to have."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model.case import Case
from layerdiff.judge.symptoms import Sign, stored_as
from layerdiff.judge.verdict import Mismatch, reach_of, stored_symptom
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Witness, distinct
from layerdiff.reports.model.measure import Measure
from layerdiff.reports.model.trigger import ALWAYS, SYMPTOM, Clause
from layerdiff.triggers.facts import Facts

from .triggering import Cover, covering
from .witness import Place

PASSED = 100  # of the latest cases that agreed, which are kept to test triggers on


@dataclass
class Sighting:
    place: Place
    witness: Witness
    count: int


class Sightings:
    def __init__(self, op: Op) -> None:
        self._op = op
        self.known: Sequence[Cover] = ()  # failures that these cover are not shrunk
        self.met: Sequence[Witness] = ()  # of this function in other dtypes, whose defects are not probed again
        self.beside: Sequence[Witness] = ()  # and of the target's other routes to the op, which mostly share their code
        self.at: dict[Place, list[Sighting]] = {}
        self.passed: deque[Case] = deque(maxlen=PASSED)

    def add(self, place: Place, witness: Witness, count: int) -> Sighting:
        self.at.setdefault(place, []).append(sighting := Sighting(place, witness, count))
        return sighting

    def of(self, place: Place) -> tuple[tuple[Witness, ...], int]:
        """Its witnesses, the most common first, and how many cases it has had."""
        own = sorted(self.at[place], key=lambda one: -one.count)
        return distinct(replace(one.witness, count=one.count) for one in own), sum(one.count for one in own)

    def recount(self, late: Sighting, count: int) -> None:
        """So many cases turn out to be its own, which were counted for the commonest of its stage."""
        late.count, (dtype, stage, _, major) = count, late.place
        beside = (
            own for place, own in self.at.items() if (place.dtype, place.stage, place.major) == (dtype, stage, major)
        )
        if first := max(
            (one for own in beside for one in own if one is not late), key=lambda one: one.count, default=None
        ):
            first.count = max(first.count - count, 1)

    @property
    def witnesses(self) -> list[Witness]:
        return [one.witness for own in self.at.values() for one in own]

    def met_cover(self, facts: Facts, cause: str) -> Cover | None:
        """Another route may have code of its own, so there the cause must be the same too."""
        met = (*self.met, *(one for one in self.beside if one.cause == cause))
        return covering((Cover(one.trigger, one.defect, one.root) for one in met), facts)

    def has_shrunk(self, root: str) -> bool:
        return any(one.root == root and not one.repeat for one in (*self.met, *self.beside, *self.witnesses))

    def has(self, case: Case, mismatch: Mismatch) -> bool:
        return self._cover(case, mismatch) is not None

    def has_formula(self, case: Case, mismatch: Mismatch) -> bool:
        """Whether a wrong formula is enough to explain it, whatever special values the case also holds."""
        cover = self._cover(case, mismatch)
        return cover is not None and cover.root.startswith(Cause.WRONG_FORMULA)

    def apart(self, case: Case, mismatch: Mismatch) -> Hashable:
        """Failures that meet no trigger are a new sort whenever there is a new trigger."""
        if not mismatch.weighty:
            return None
        return cover.defect if (cover := self._cover(case, mismatch)) else sum(1 for _ in self._covers())

    def would_kill(self, case: Case) -> bool:
        """Whether the case would only cost a worker its life once more."""
        fatal = (clause for cover in self._covers() for clause in cover.trigger if _is_fatal(clause))
        return Facts(case, self._op.dtype(case)).meet_any(fatal)

    def _cover(self, case: Case, mismatch: Mismatch) -> Cover | None:
        measure = Measure(stored_symptom(mismatch), worst=reach_of(mismatch))
        facts = Facts.of_failure(case, self._op.dtype(case), mismatch.stage, mismatch.major, "", measure)
        return covering(self._covers(), facts)

    def _covers(self) -> Iterator[Cover]:
        yield from self.known
        yield from (
            Cover(one.trigger, one.defect, one.root) for one in self.witnesses if one.trigger and not one.status
        )


def _is_fatal(clause: Clause) -> bool:
    symptoms = filter(None, map(stored_as, clause.words_of(SYMPTOM)))
    return clause.fails == ALWAYS and any(symptom.has(Sign.FATAL) for symptom in symptoms)
