"""From a job's failures to findings: diagnose a few, then shrink and confirm one for each cause."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from .adapters.call import Observation
from .adapters.process import Closed
from .cases import ids
from .cases.catalogue import Op
from .consequence import FOLLOWS, follows_from_output
from .contrast import contrasted, is_consensus
from .diagnosis import FORMULA, GUESSED_OVERFLOW, SOFT, UNDIAGNOSED, Diagnosis, diagnose, unprobed
from .evidence import Evidence, rank
from .judge import Care, Judge
from .matching import Fault, covering
from .measure import error, measured, raises_as, symptom
from .reports.finding import Finding, Measure, Witness, distinct, finding_id
from .scenes import Scene, keep
from .shrink import Failure, at_onset, shrink
from .subject import Subject
from .verdict import Mismatch
from .wording import inputs_text, message

CONSENSUS = "every other framework gives the same: suspect the reference first"
COMMON = 0.3  # a cause that fails this share of the cases, and at least four, is no fluke of the trials


class Place(NamedTuple):
    """What tells one finding of a subject from another."""

    dtype: str
    stage: str
    kind: str
    major: bool


@dataclass
class _Cause:
    place: Place
    failure: Failure
    diagnosis: Diagnosis
    measure: Measure  # reaching as far as any of its failures
    known: bool
    count: int = 0


class _Shown(NamedTuple):
    judge: Judge
    mismatch: Mismatch
    diagnosis: Diagnosis
    seen: Observation


@dataclass
class Reported:
    """What a subject's jobs on one op have found so far."""

    groups: defaultdict[Place, list[tuple[int, Witness]]] = field(default_factory=lambda: defaultdict(list))
    settled: dict[Hashable, Place] = field(default_factory=dict)  # by dtype and symptom
    causes: set[tuple[Place, str]] = field(default_factory=set)  # as first diagnosed

    def has_major(self, place: Place, cause: str, minor: Mismatch) -> bool:
        """A fault that shows on ordinary input shows on other input too, which is no second finding."""
        major = place._replace(major=True)
        same_exception = any(raises_as(minor, witness) for _, witness in self.groups.get(major, ()))
        return same_exception or (minor.symptom != "digits" and (major, cause) in self.causes)


def findings(
    op: Op,
    subject: Subject,
    evidence: Evidence,
    reported: Reported,
    subjects: Sequence[Subject],
    judged: int,
    known: Sequence[Fault] = (),
) -> list[Finding]:
    """All that is reported once this evidence has been added. What is `known` is not shrunk."""
    groups, settled = reported.groups, reported.settled

    def report(buckets: Iterable[tuple[Sequence[Failure], int]]) -> None:
        for cause in sorted(_causes(op, subject, buckets, known), key=lambda cause: not cause.place.major):
            place, mismatch = cause.place, cause.failure.mismatch
            name = cause.diagnosis.cause
            alike = (w for _, w in groups.get(place, ()) if w.measure.symptom == cause.measure.symptom)
            like = [w for w in alike if name in (w.cause, UNDIAGNOSED)]  # the end of a run makes no second cause
            if place.major and (earlier := next((w for w in like if bool(w.status) == cause.known), None)):
                groups[place].append((cause.count, replace(earlier, measure=cause.measure)))  # it only reaches further
            elif place.major or not reported.has_major(place, name, mismatch):
                common = cause.count >= max(COMMON * judged, 4)
                care: Care = "thorough" if mismatch.major and not common else "firm"
                sure = any(failure is cause.failure for failure in evidence.confirmed.values())
                if (shown := _shown(op, subject, cause, care, sure)) is None:
                    continue
                place = cause.place._replace(kind=shown.diagnosis.kind)
                reported.causes.add((place, shown.diagnosis.cause))
                made = _witness(subject, shown, cause, subjects)
                groups[place].append((cause.count, made))
                keep(Scene(subject, shown.judge, shown.seen, shown.mismatch, made))
            settled.setdefault((place.dtype, mismatch.key), place)

    report((failures, evidence.counts[bucket]) for bucket, failures in evidence.best.items())
    # Where the likeliest witnesses were refuted, the failure that was confirmed first may still stand.
    report([([failure], 1) for key, failure in evidence.confirmed.items() if key not in settled])
    evidence.close(settled)
    repeats = {place: sum(evidence.repeats[key] for key in settled if settled[key] == place) for place in groups}
    return [
        finding(
            op,
            subject,
            place,
            _by_frequency(group),
            sum(count for count, _ in group) + repeats[place],
        )
        for place, group in groups.items()
    ]


def _by_frequency(group: Sequence[tuple[int, Witness]]) -> tuple[Witness, ...]:
    counts = Counter[str]()
    for count, shown in group:
        counts[shown.case] = max(counts[shown.case], count)
    return distinct(sorted((shown for _, shown in group), key=lambda shown: -counts[shown.case]))


def finding(op: Op, subject: Subject, place: Place, witnesses: tuple[Witness, ...], count: int) -> Finding:
    target, first = subject.target, witnesses[0]
    where = {"adapter": target.adapter, "device": target.device, "mode": target.mode, "api": subject.api}
    severity = "major" if place.major else "minor"
    what = {"op": op.name, "dtype": place.dtype, "stage": place.stage, "kind": place.kind, "severity": severity}
    shown = {"cause": first.cause, "case": first.case, "message": first.message}
    return Finding(
        id=finding_id(**where, **what),
        target=target.name,
        **where,
        **what,
        **shown,
        got=first.got,
        want=first.want,
        count=count,
        causes=witnesses,
    )


def _causes(
    op: Op, subject: Subject, buckets: Iterable[tuple[Sequence[Failure], int]], known: Sequence[Fault]
) -> list[_Cause]:
    """Failures that were not kept count with the best of their sort."""
    causes: dict[Hashable, _Cause] = {}
    for kept, count in buckets:
        for position, failure in enumerate(kept):
            if any(spec.recipe.period for spec in failure.case.specs):  # every probe of so large a case is dear
                with suppress(Closed):
                    failure = at_onset(subject, op, failure)
            mismatch, judge = failure.mismatch, Judge(op, failure.case)
            diagnosis = unprobed(mismatch)
            with suppress(Closed):
                diagnosis = diagnose(subject, judge, mismatch)
            place = Place(op.dtype(failure.case), mismatch.stage, diagnosis.kind, mismatch.major)
            name = FORMULA[0] if diagnosis.cause in FORMULA else diagnosis.cause
            measure = measured(subject, judge, mismatch)
            entry = covering(known, Fault(place.dtype, place.stage, place.major, diagnosis.cause, measure))
            fresh = _Cause(place, failure, diagnosis, measure, entry is not None)
            cause = causes.setdefault((place, name, measure.symptom, entry), fresh)
            cause.measure = cause.measure.widened(measure)
            if name in FORMULA and diagnosis != cause.diagnosis:  # a convention must explain every failure
                diagnosis = cause.diagnosis = Diagnosis("value", name)
            cause.count += 1 + (position == 0) * (count - len(kept))
            if rank(failure) < rank(cause.failure):
                cause.failure, cause.diagnosis = failure, diagnosis
    return list(causes.values())


def _shown(op: Op, subject: Subject, cause: _Cause, care: Care, sure: bool) -> _Shown | None:
    """None if a closer look does not bear the failure out. With no time for one, only what is `sure` stands."""
    with suppress(Closed):
        if not cause.known and (shown := _smallest(op, subject, cause, care)):
            return shown
    failure, judge = cause.failure, Judge(op, cause.failure.case)
    try:
        return _confirmed(judge, failure, cause.diagnosis, care)
    except Closed:
        return _Shown(judge, failure.mismatch, cause.diagnosis, failure.seen.first) if sure else None


def _witness(subject: Subject, shown: _Shown, cause: _Cause, others: Sequence[Subject]) -> Witness:
    (judge, mismatch, diagnosis, seen), shared = shown, False
    if cause.known:
        measure = replace(cause.measure, error=error(mismatch.got, mismatch.want))
        return replace(witness(subject, judge, seen, mismatch, diagnosis, measure), status="known")
    with suppress(Closed):
        # A target that is right in a wider dtype has borne the reference out.
        shared = not diagnosis.evidence.startswith("right in") and is_consensus(subject, judge, mismatch, others)
        diagnosis = contrasted(subject, judge, mismatch, diagnosis, others)
    # Shrinking may slip into a milder fault, which must not make this one pass for known.
    own = measured(subject, judge, mismatch)
    measure = own.widened(cause.measure)
    if own.plain is None and not measure.plain:  # the run ended first, and the larger case cannot vouch for this one
        measure = replace(measure, plain=None)
    made = witness(subject, judge, seen, mismatch, diagnosis, measure)
    return replace(made, message=f"{made.message}; {CONSENSUS}") if shared else made


def witness(
    subject: Subject, judge: Judge, seen: Observation, mismatch: Mismatch, diagnosis: Diagnosis, measure: Measure
) -> Witness:
    follows = follows_from_output(subject, judge, seen, mismatch)
    text = message(subject.api, judge, mismatch, diagnosis) + f"; {FOLLOWS}" * follows
    inputs = inputs_text(judge, cotangents=mismatch.stage != "forward")
    case = ids.encode(judge.case)
    made = Witness(diagnosis.cause, case, mismatch.got, mismatch.want, text, inputs, diagnosis.convention, measure)
    return replace(made, follows=follows)


def _smallest(op: Op, subject: Subject, cause: _Cause, care: Care) -> _Shown | None:
    """The smallest step of shrinking that is confirmed, and that still has the same cause."""
    history = shrink(subject, op, cause.failure)[1:]
    while history:
        step = history[-1]
        judge = Judge(op, step.case)
        diagnosis = diagnose(subject, judge, step.mismatch)
        if diagnosis.cause in FORMULA and cause.diagnosis.cause in FORMULA:
            diagnosis = cause.diagnosis  # the larger case tells formulas apart better
        same = (diagnosis.kind, diagnosis.cause) == (cause.diagnosis.kind, cause.diagnosis.cause)
        same |= diagnosis.cause in SOFT and cause.diagnosis.cause in SOFT
        same |= (cause.diagnosis, diagnosis.cause) == (GUESSED_OVERFLOW, "NaN or inf")
        same &= symptom(step.mismatch) == cause.measure.symptom
        if same and (shown := _confirmed(judge, step, diagnosis, care)):
            return shown
        del history[len(history) // 2 :]
    return None


def _confirmed(judge: Judge, failure: Failure, diagnosis: Diagnosis, care: Care) -> _Shown | None:
    """Judges what was seen then. A new call might come out right, if the fault comes and goes."""
    mismatch = failure.seen.verdict(judge, care).like(failure.mismatch)
    return None if mismatch is None else _Shown(judge, mismatch, diagnosis, failure.seen.first)
