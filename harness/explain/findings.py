"""From a job's failures to findings: diagnose a few, then shrink and confirm one for each cause."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from layerdiff import deadline
from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import Op
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.trials import Care
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.finding import Finding, Witness, distinct
from layerdiff.reports.model.measure import Measure, scaled_error
from layerdiff.targets.subject import Subject

from .contrast import contrasted, is_consensus
from .diagnosis import Diagnosis, because, diagnose, unprobed
from .failures import Failure, Failures, rank
from .matching import Fault, covering
from .measure import measured, raises_as, stored_symptom
from .scene import Scene
from .shrink import at_onset, shrink
from .witness import Place, new_finding, new_witness

CONSENSUS = "every other framework gives the same: suspect the reference first"
COMMON = 0.3  # a cause that fails this share of the cases, and at least four, is no fluke of the trials

Buckets: TypeAlias = Iterable[
    tuple[Sequence[Failure], int]
]  # the failures of each sort that were kept, and how many it had


@dataclass
class _Group:
    """Failures with one cause."""

    place: Place
    failure: Failure  # the best to start shrinking from
    diagnosis: Diagnosis
    measure: Measure  # reaching as far as any of its failures
    known: bool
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
        self._known: Sequence[Fault] = ()
        self._witnesses: defaultdict[Place, list[tuple[int, Witness]]] = defaultdict(list)  # each with its count
        self._settled: dict[Hashable, Place] = {}  # by dtype and symptom
        self._causes: set[tuple[Place, str]] = set()  # as first diagnosed

    def expect(self, known: Sequence[Fault]) -> None:
        """Failures that these cover are not shrunk."""
        self._known = known

    def report(self, failures: Failures, others: Sequence[Subject], judged: int) -> tuple[list[Finding], list[Scene]]:
        """All findings so far, and the scenes of the witnesses that these failures have added."""
        best = ((kept, failures.counts[bucket]) for bucket, kept in failures.best.items())
        scenes = list(self._add(best, failures, others, judged))
        # Where the likeliest witnesses were refuted, the failure that was confirmed first may still stand.
        first = [([failure], 1) for key, failure in failures.confirmed.items() if key not in self._settled]
        scenes += self._add(first, failures, others, judged)
        failures.close(self._settled)
        findings = []
        for place, counted in self._witnesses.items():
            repeats = sum(failures.repeats[key] for key, settled in self._settled.items() if settled == place)
            count = sum(count for count, _ in counted) + repeats
            findings.append(new_finding(self._op, self._subject, place, _by_frequency(counted), count))
        return findings, scenes

    def _add(self, buckets: Buckets, failures: Failures, others: Sequence[Subject], judged: int) -> Iterator[Scene]:
        for group in sorted(self._grouped(buckets), key=lambda group: not group.place.major):
            place, mismatch = group.place, group.failure.mismatch
            if place.major and (earlier := self._earlier(group)):  # then it only reaches further
                self._witnesses[place].append((group.count, replace(earlier, measure=group.measure)))
            elif place.major or not self._has_major(group):
                common = group.count >= max(COMMON * judged, 4)
                care: Care = "thorough" if mismatch.major and not common else "firm"
                if (shown := self._shown(group, care, failures.is_sure(group.failure))) is None:
                    continue
                place = place._replace(kind=shown.diagnosis.kind)
                witness = self._witness(shown, group, others)
                self._causes.add((place, shown.diagnosis.cause))
                self._witnesses[place].append((group.count, witness))
                yield Scene(self._subject, shown.filled, shown.seen, shown.mismatch, witness)
            self._settled.setdefault((place.dtype, mismatch.key), place)

    def _earlier(self, group: _Group) -> Witness | None:
        for _, witness in self._witnesses.get(group.place, ()):
            same = group.diagnosis.cause in (witness.cause, Cause.NOT_DIAGNOSED)  # the end of a run makes no new cause
            if same and witness.measure.symptom == group.measure.symptom and bool(witness.status) == group.known:
                return witness
        return None

    def _has_major(self, minor: _Group) -> bool:
        """A fault that shows on ordinary input shows on other input too, which is no second finding."""
        major, mismatch = minor.place._replace(major=True), minor.failure.mismatch
        if any(raises_as(mismatch, witness) for _, witness in self._witnesses.get(major, ())):
            return True
        return mismatch.symptom is not Symptom.LOST_DIGITS and (major, minor.diagnosis.cause) in self._causes

    def _grouped(self, buckets: Buckets) -> list[_Group]:
        """Failures that were not kept count with the best of their sort."""
        op, subject, groups = self._op, self._subject, dict[Hashable, _Group]()
        for kept, count in buckets:
            for position, failure in enumerate(kept):
                if any(spec.recipe.period for spec in failure.case.specs):  # every probe of so large a case is dear
                    failure = deadline.attempt(at_onset, subject, op, failure) or failure
                mismatch, filled = failure.mismatch, FilledCase(op, failure.case)
                diagnosis = deadline.attempt(diagnose, subject, filled, mismatch) or unprobed(mismatch)
                place = Place(op.dtype(failure.case), mismatch.stage, diagnosis.kind, mismatch.major)
                measure = measured(subject, filled, mismatch)
                cover = covering(self._known, Fault(place.dtype, place.stage, place.major, diagnosis.cause, measure))
                formula = Trait.FORMULA in shared_traits(diagnosis.cause)
                key = place, Cause.WRONG_FORMULA if formula else diagnosis.cause, measure.symptom, cover
                group = groups.setdefault(key, _Group(place, failure, diagnosis, measure, cover is not None))
                group.measure = group.measure.widened(measure)
                if formula and diagnosis != group.diagnosis:  # a convention must explain every failure
                    diagnosis = group.diagnosis = because(Cause.WRONG_FORMULA)
                group.count += 1 if position else 1 + count - len(kept)
                if rank(failure) < rank(group.failure):
                    group.failure, group.diagnosis = failure, diagnosis
        return list(groups.values())

    def _shown(self, group: _Group, care: Care, sure: bool) -> _Confirmed | None:
        """None if a closer look does not bear the failure out. With no time for one, only what is `sure` stands."""
        if not group.known and (smallest := deadline.attempt(self._smallest, group, care)):
            return smallest
        failure, filled = group.failure, FilledCase(self._op, group.failure.case)
        verdict = deadline.attempt(failure.seen.verdict, filled, care)
        mismatch = verdict.like(failure.mismatch) if verdict else failure.mismatch if sure else None
        return _Confirmed(filled, mismatch, group.diagnosis, failure.seen.first) if mismatch else None

    def _smallest(self, group: _Group, care: Care) -> _Confirmed | None:
        """The smallest step of shrinking that is confirmed, and that still has the same cause."""
        history = shrink(self._subject, self._op, group.failure)[1:]
        while history:
            step = history[-1]
            filled = FilledCase(self._op, step.case)
            diagnosis = diagnose(self._subject, filled, step.mismatch)
            if Trait.FORMULA in shared_traits(diagnosis.cause, group.diagnosis.cause):
                diagnosis = group.diagnosis  # the larger case tells formulas apart better
            same = _same_cause(group.diagnosis, diagnosis) and stored_symptom(step.mismatch) == group.measure.symptom
            # What was seen then is judged. A new call might come out right, if the fault comes and goes.
            if same and (mismatch := step.seen.verdict(filled, care).like(step.mismatch)):
                return _Confirmed(filled, mismatch, diagnosis, step.seen.first)
            del history[len(history) // 2 :]
        return None

    def _witness(self, shown: _Confirmed, group: _Group, others: Sequence[Subject]) -> Witness:
        subject, (filled, mismatch, diagnosis, seen) = self._subject, shown
        if group.known:
            measure = replace(group.measure, error=scaled_error(mismatch.got, mismatch.want))
            return replace(new_witness(subject, filled, seen, mismatch, diagnosis, measure), status="known")
        shared = not diagnosis.bears_out_reference and deadline.attempt(is_consensus, subject, filled, mismatch, others)
        diagnosis = deadline.attempt(contrasted, subject, filled, mismatch, diagnosis, others) or diagnosis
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


def _by_frequency(counted: Sequence[tuple[int, Witness]]) -> tuple[Witness, ...]:
    counts = Counter[str]()
    for count, witness in counted:
        counts[witness.case] = max(counts[witness.case], count)
    return distinct(sorted((witness for _, witness in counted), key=lambda witness: -counts[witness.case]))
