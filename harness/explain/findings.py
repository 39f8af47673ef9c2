"""From a job's failures to findings: diagnose a few, then shrink and confirm one for each cause."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from layerdiff import allowance, deadline
from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model.case import Case
from layerdiff.effort import FULL
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.trials import Care
from layerdiff.judge.verdict import CLEARLY, Mismatch, stored_symptom
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.finding import Finding, Witness
from layerdiff.reports.model.measure import NUMBER, Measure, scaled_error
from layerdiff.targets.subject import Subject
from layerdiff.triggers.facts import Facts

from .contrast import contrasted, is_consensus
from .diagnosis import Diagnosis, because, diagnose, unprobed
from .failures import Failure, Failures, rank
from .hidden import WrongResults
from .measure import measured, raises_as
from .scene import Scene
from .screen import for_real, on_bench, shown_on
from .shrink import at_onset, shrink
from .sightings import Sighting, Sightings
from .triggering import Cover, covering, minor_root, probe, triggered
from .witness import Place, new_finding, new_witness

CONSENSUS = "every other framework gives the same: suspect the reference first"
COMMON = 0.3  # a cause that fails this share of the cases, and at least four, is no fluke of the trials
SECOND_LOOKS, DEAR_SECOND_LOOKS = 3, 1  # at failures that meet no trigger, and on a target that compiles
SECOND_LOOKS_FROM = 2.0  # seconds for each defect

# The failures of each sort that were kept, and how many it had.
Buckets: TypeAlias = Iterable[tuple[Sequence[Failure], int]]


@dataclass
class _Group:
    """Failures with one cause."""

    place: Place
    failure: Failure  # the best to start shrinking from
    diagnosis: Diagnosis
    measure: Measure  # reaching as far as any of its failures
    known: Cover | None
    bench: Subject  # on which it is explained
    count: int = 0


class _Confirmed(NamedTuple):
    filled: FilledCase
    mismatch: Mismatch
    diagnosis: Diagnosis
    seen: Observation


class Reporter:
    """Keeps what one subject's jobs on one op have found, so that a cause is shrunk only once."""

    def __init__(self, op: Op, subject: Subject) -> None:
        self._op, self._subject = op, subject
        self.seen, self.results = Sightings(op), WrongResults()
        self.effort = FULL
        self.seconds = math.inf  # for shrinking and probing one defect
        self._settled: dict[Hashable, Place] = {}  # by dtype and symptom
        self._causes: set[tuple[Place, str]] = set()  # as first diagnosed
        self._scenes: list[Scene] = []
        self._second_looks = DEAR_SECOND_LOOKS if subject.compiles else SECOND_LOOKS

    def explain_now(self, failure: Failure) -> None:
        """Ahead of the report, so that the search can keep away from its trigger."""
        for group in self._grouped([([failure], 0)]):
            if not self._earlier(group):
                self._new(group, "firm", sure=True, others=())

    def report(self, failures: Failures, others: Sequence[Subject], judged: int) -> tuple[list[Finding], list[Scene]]:
        """All findings so far, and the scenes of the witnesses that these failures have added."""
        ended = deadline.has_ended()
        best = [
            ((ended and failures.diagnosed(bucket)) or kept, failures.counts[bucket])
            for bucket, kept in failures.best.items()
        ]
        self._add(best, failures, others, judged)
        # Where the likeliest witnesses were refuted, the failure that was confirmed first may still stand.
        first = [([failure], 1) for key, failure in failures.confirmed.items() if key not in self._settled]
        self._add(first, failures, others, judged)
        if self.seconds >= SECOND_LOOKS_FROM:
            if not self._subject.own:
                deadline.attempt(self._look_again, [one for own in failures.spare.values() for one in own], others)
            deadline.attempt(self._look_behind, others)
        failures.close(self._settled)
        for key in [key for key in failures.repeats if self._settled[key] in self.seen.at]:
            self.seen.at[self._settled[key]][0].count += failures.repeats.pop(key)
        findings = [new_finding(self._op, self._subject, place, *self.seen.of(place)) for place in self.seen.at]
        scenes, self._scenes = self._scenes, []
        return findings, scenes

    def _add(self, buckets: Buckets, failures: Failures, others: Sequence[Subject], judged: int) -> None:
        for group in sorted(self._grouped(buckets), key=lambda group: not group.place.major):
            place, mismatch = group.place, group.failure.mismatch
            if mismatch.weighty and (earlier := self._earlier(group)):  # then it only reaches further
                earlier.count += group.count
                earlier.witness = replace(earlier.witness, measure=earlier.witness.measure.widened(group.measure))
            elif place.major or not self._has_major(group):
                common = group.count >= max(COMMON * judged, 4)
                care: Care = "thorough" if mismatch.major and not common else "firm"
                if (added := self._new(group, care, failures.is_sure(group.failure), others)) is None:
                    continue
                place = added.place
            self._settled.setdefault((place.dtype, mismatch.key), place)

    def _look_again(self, failures: Sequence[Failure], others: Sequence[Subject]) -> None:
        """A failure that meets no trigger has a second cause, or shows that the first reaches further."""
        strays = [
            one for one in failures if one.mismatch.excess >= CLEARLY and not self.seen.has(one.case, one.mismatch)
        ]
        strays.sort(key=rank)
        while strays and self._second_looks > 0:
            deadline.check()
            self._second_looks -= 1
            (group,) = self._grouped([([strays.pop(0)], 1)])
            if added := self._new(group, "thorough", sure=False, others=others):
                own = [one for one in strays if self.seen.has(one.case, one.mismatch)]
                self.seen.recount(added, 1 + len(own))
                strays = [one for one in strays if all(one is not other for other in own)]

    def _look_behind(self, others: Sequence[Subject]) -> None:
        for failure in self.results.with_own_cause(self._op, self._subject, self.seen):
            (group,) = self._grouped([([failure], 1)])
            self._new(group, "thorough", sure=False, others=others)

    def _new(self, group: _Group, care: Care, sure: bool, others: Sequence[Subject]) -> Sighting | None:
        repeat = self._is_repeat(group)
        care = "firm" if repeat else care  # what meets a confirmed defect's trigger is no fluke
        with allowance.of(self.seconds / 3):
            shown = self._shown(group, care, sure, shrunk=not (repeat or group.known))
        if shown is None:
            return None
        probed = shown.mismatch.weighty and not group.known
        met = self.seen.met_cover(self._facts(group, shown), shown.diagnosis.cause) if probed else None
        with allowance.of(self.seconds):
            found = None if group.known or met else probe(group.bench, *shown[:3], self.seen.passed)
        if found and found.simplest is not shown.filled.case and not self.seen.has(found.simplest, shown.mismatch):
            shown = deadline.attempt(self._again, group.bench, shown, care, found.simplest) or shown
        if group.bench.screening:
            if (real := deadline.attempt(self._again, self._subject, shown, care)) is None:
                return deadline.attempt(self._without_screen, group, care, others)
            shown = real
        place = group.place._replace(kind=shown.diagnosis.kind)
        witness = replace(self._witness(shown, group, () if met else others), repeat=repeat)
        if group.known:
            witness = group.known.given_to(witness, self._facts(group))
        elif met:
            witness = met.given_to(witness, self._facts(group, shown))
        else:
            witness = triggered(witness, self._subject, shown.filled, shown.mismatch, shown.diagnosis.cause, found)
        self._causes.add((place, shown.diagnosis.cause))
        self._scenes.append(Scene(self._subject, shown.filled, shown.seen, shown.mismatch, witness))
        return self.seen.add(place, witness, group.count)

    def _is_repeat(self, group: _Group) -> bool:
        failure = group.failure
        if not self.effort.shares or group.known:
            return False
        if failure.mismatch.weighty:
            return self.seen.met_cover(self._facts(group), group.diagnosis.cause) is not None
        root = minor_root(FilledCase(self._op, failure.case), failure.mismatch, group.diagnosis.cause)
        return not self.effort.shrinks_minors or self.seen.has_shrunk(root)

    def _without_screen(self, group: _Group, care: Care, others: Sequence[Subject]) -> Sighting | None:
        """The screen's witness is none of the real compilation. The failure that it came from may still be."""
        failure = for_real(self._subject, FilledCase(self._op, group.failure.case), group.failure)
        if failure is None:
            return None
        return self._new(replace(group, failure=failure, bench=self._subject), care, False, others)

    def _facts(self, group: _Group, shown: _Confirmed | None = None) -> Facts:
        dtype, stage, _, major = group.place
        case = shown.filled.case if shown else group.failure.case
        return Facts.of_failure(case, dtype, stage, major, group.diagnosis.cause, group.measure)

    def _earlier(self, group: _Group) -> Sighting | None:
        """Of those with its cause, the one whose trigger it meets, if any does."""
        alike = [
            one
            for one in self.seen.at.get(group.place, ())
            # The end of a run makes no new cause.
            if group.diagnosis.cause in (one.witness.cause, Cause.NOT_DIAGNOSED)
            and one.witness.measure.symptom == group.measure.symptom
            and bool(one.witness.status) == bool(group.known)
            and (not group.known or one.witness.defect == group.known.defect)
        ]
        return max(alike, key=lambda one: self._facts(group).meet_any(one.witness.trigger), default=None)

    def _has_major(self, minor: _Group) -> bool:
        """A fault that shows on ordinary input shows on other input too, which is no second finding."""
        major, mismatch = minor.place._replace(major=True), minor.failure.mismatch
        if any(raises_as(mismatch, one.witness) for one in self.seen.at.get(major, ())):
            return True
        special = Trait.SPECIAL_VALUES in shared_traits(minor.diagnosis.cause) and not minor.known
        if special and stored_symptom(mismatch) == NUMBER and self.seen.has_formula(minor.failure.case, mismatch):
            return True
        same = mismatch.symptom is not Symptom.LOST_DIGITS and (major, minor.diagnosis.cause) in self._causes
        return same and not mismatch.weighty

    def _grouped(self, buckets: Buckets) -> list[_Group]:
        """Failures that were not kept count with the best of their sort."""
        op, groups = self._op, dict[Hashable, _Group]()
        for kept, count in buckets:
            for position, failure in enumerate(kept):
                filled = FilledCase(op, failure.case)
                failure = deadline.attempt(on_bench, self._subject, filled, failure) or failure
                subject = failure.seen.subject
                if any(spec.recipe.period for spec in failure.case.specs):  # every probe of so large a case is dear
                    failure = deadline.attempt(at_onset, subject, op, failure) or failure
                    filled = FilledCase(op, failure.case)
                mismatch = failure.mismatch
                diagnosis = failure.diagnosis or deadline.attempt(diagnose, subject, filled, mismatch)
                diagnosis = diagnosis or unprobed(mismatch)
                place = Place(op.dtype(failure.case), mismatch.stage, diagnosis.kind, mismatch.major)
                measure = measured(subject, filled, mismatch)
                facts = Facts.of_failure(failure.case, place.dtype, place.stage, place.major, diagnosis.cause, measure)
                cover, formula = covering(self.seen.known, facts), Trait.FORMULA in shared_traits(diagnosis.cause)
                key = place, Cause.WRONG_FORMULA if formula else diagnosis.cause, measure.symptom, cover
                group = groups.setdefault(key, _Group(place, failure, diagnosis, measure, cover, subject))
                group.measure = group.measure.widened(measure)
                if formula and diagnosis != group.diagnosis:  # a convention must explain every failure
                    diagnosis = group.diagnosis = because(Cause.WRONG_FORMULA)
                group.count += 1 if position else 1 + count - len(kept)
                if rank(failure) < rank(group.failure):
                    group.failure, group.diagnosis, group.bench = failure, diagnosis, subject
        return list(groups.values())

    def _shown(self, group: _Group, care: Care, sure: bool, *, shrunk: bool) -> _Confirmed | None:
        """None if a closer look does not bear the failure out. With no time for one, only what is `sure` stands."""
        if shrunk and (smallest := deadline.attempt(self._smallest, group, care)):
            return smallest
        failure, filled = group.failure, FilledCase(self._op, group.failure.case)
        verdict = deadline.attempt(failure.seen.verdict, filled, care)
        mismatch = verdict.like(failure.mismatch) if verdict else failure.mismatch if sure else None
        return _Confirmed(filled, mismatch, group.diagnosis, failure.seen.first) if mismatch else None

    def _smallest(self, group: _Group, care: Care) -> _Confirmed | None:
        """The smallest step of shrinking that is confirmed, and that still has the same cause."""
        apart = group.failure.mismatch.weighty and not self.seen.has(group.failure.case, group.failure.mismatch)
        history = shrink(group.bench, self._op, group.failure, lambda *step: apart and self.seen.has(*step))[1:]
        while history:
            step = history[-1]
            filled = FilledCase(self._op, step.case)
            diagnosis = diagnose(group.bench, filled, step.mismatch)
            if Trait.FORMULA in shared_traits(diagnosis.cause, group.diagnosis.cause):
                diagnosis = group.diagnosis  # the larger case tells formulas apart better
            same = _same_cause(group.diagnosis, diagnosis) and stored_symptom(step.mismatch) == group.measure.symptom
            # What was seen then is judged. A new call might come out right, if the fault comes and goes.
            if same and (mismatch := step.seen.verdict(filled, care).like(step.mismatch)):
                return _Confirmed(filled, mismatch, diagnosis, step.seen.first)
            del history[len(history) // 2 :]
        return None

    def _again(self, subject: Subject, shown: _Confirmed, care: Care, case: Case | None = None) -> _Confirmed | None:
        """The same fault on this subject, or on a simpler case, if a closer look bears it out."""
        filled = FilledCase(self._op, case) if case else shown.filled
        found = shown_on(subject, filled, shown.mismatch, care)
        # A simpler case may have slipped into another fault, of which "right in float32" would be untrue.
        vouched = found and case and shown.diagnosis.bears_out_reference
        if found and vouched and not diagnose(subject, filled, found[0]).bears_out_reference:
            return None
        return found and _Confirmed(filled, found[0], shown.diagnosis, found[1].first)

    def _witness(self, shown: _Confirmed, group: _Group, others: Sequence[Subject]) -> Witness:
        subject, (filled, mismatch, diagnosis, seen) = self._subject, shown
        if group.known:
            measure = replace(group.measure, error=scaled_error(mismatch.got, mismatch.want))
            return replace(new_witness(subject, filled, seen, mismatch, diagnosis, measure), status="known")
        shared = not diagnosis.bears_out_reference and deadline.attempt(is_consensus, subject, filled, mismatch, others)
        dear = self.effort.dear_evidence
        diagnosis = deadline.attempt(contrasted, subject, filled, mismatch, diagnosis, others, dear=dear) or diagnosis
        # Shrinking may slip into a milder fault, which must not make this one pass for known.
        own = measured(subject, filled, mismatch)
        measure = own.widened(group.measure)
        if own.plain is None and not measure.plain:  # the run ended first, and the larger case cannot vouch for this
            measure = replace(measure, plain=None)
        witness = new_witness(subject, filled, seen, mismatch, diagnosis, measure)
        return replace(witness, message=f"{witness.message}; {CONSENSUS}") if shared else witness


def _same_cause(large: Diagnosis, small: Diagnosis) -> bool:
    if (small.kind, small.cause) == (large.kind, large.cause):
        return True
    # An overflow that no wider dtype bears out is a guess, which a case that is as wrong on small values refutes.
    if (large.cause, small.cause) == (Cause.OVERFLOW, Cause.NAN_OR_INF):
        return not large.bears_out_reference
    return Trait.BY_MAGNITUDE in shared_traits(large.cause, small.cause)
