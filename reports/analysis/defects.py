"""Findings as defects, the worst first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.defect import Defect, Impact, Member, stem
from layerdiff.reports.model.finding import ORIGINS, Finding, urgency
from layerdiff.reports.model.measure import NON_FINITE, NUMERIC, RAISES
from layerdiff.reports.model.text import one_line
from layerdiff.reports.model.trigger import Trigger, joined

from .grouping import grouped
from .impact import cause_of, error_of, impact_of
from .trigger_words import in_words

_BY_USE = ("float32", "bfloat16", "float16", "float64")  # in training
_RESULTS = {"forward": "output", "gradient": "gradient", "jvp": "tangent", "second_order": "second derivative"}
_STAGES = tuple(_RESULTS)
_IMPACTS = tuple(Impact)


def defects(findings: Iterable[Finding]) -> list[Defect]:
    """Majors first, and then by impact. The order does not depend on that of the findings."""
    groups = grouped(Member(finding, witness) for finding in findings for witness in finding.causes)
    ranked = sorted(groups.items(), key=lambda pair: (min(map(_badness, pair[1])), pair[0]))
    return [_defect(identity, members) for identity, members in ranked]


def pressure(member: Member) -> tuple[int, int]:
    """What is not known is least, and of that a regression."""
    origin = member.witness.origin or (member.finding.origin if member.status != "known" else "")
    return member.status == "known", ORIGINS.index(origin) if origin in ORIGINS else 0


def _badness(member: Member) -> tuple[Any, ...]:
    finding = member.finding
    return (
        not member.major,
        _IMPACTS.index(impact_of(member)),
        finding.dtype not in _BY_USE[:-1],
        _place(_STAGES, finding.stage) > 1,
        -error_of(member),
    )


def telling(member: Member) -> tuple[Any, ...]:
    """The member that shows a defect best: where it starts, and not where it is furthest off."""
    finding, witness = member
    other_cause = witness.cause != cause_of(member)  # its message would contradict the defect's title
    order = _place(_STAGES, finding.stage), _place(_BY_USE, finding.dtype), other_cause, len(witness.case)
    return *_badness(member)[:2], not witness.trigger, witness.repeat, *order, witness.case, finding.target, finding.api


def _place(order: Sequence[str], name: str) -> int:
    return order.index(name) if name in order else len(order)


def _defect(identity: str, members: list[Member]) -> Defect:
    by_telling = sorted(members, key=telling)
    members = sorted(by_telling, key=lambda member: (pressure(member), urgency(member.status)))
    (finding, witness), worst = members[0], by_telling[0]
    clauses = joined(clause for member in by_telling for clause in member.trigger)

    def every(name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(getattr(member.finding, name) for member in by_telling))

    known = members[0].status == "known"
    return Defect(
        id=identity,
        title=_title(worst) + _further(worst, every("op")),
        adapter=min(every("adapter"), key=lambda adapter: ("-" in adapter, adapter)),
        impact=str(impact_of(worst)),
        severity=worst.finding.severity,
        cause=cause_of(worst),
        trigger=Trigger(in_words(clauses), clauses),
        ops=every("op"),
        apis=every("api"),
        targets=every("target"),
        dtypes=every("dtype"),
        stages=every("stage"),
        case=witness.case,
        target=finding.target,
        message=witness.message,
        count=sum(w.count or (f.count if w is f.causes[0] else 0) for f, w in members),
        findings=every("id"),
        status=members[0].status,
        origin="" if known else witness.origin or finding.origin,
        note=witness.note or (finding.note if witness is finding.causes[0] else ""),
        link=next((member.witness.link for member in members if member.witness.link), ""),
        members=tuple(members),
    )


def _further(member: Member, ops: Sequence[str]) -> str:
    others = list(dict.fromkeys(stem(op) for op in ops if stem(op) != stem(member.finding.op)))
    named = others if len(others) <= 3 else [*others[:2], f"{len(others) - 2} more ops"]
    return f"; also {', '.join(named)}" if others else ""


def _title(member: Member) -> str:
    finding, witness = member
    cause, symptom, result = cause_of(member), witness.measure.symptom, _RESULTS.get(finding.stage, finding.stage)
    if symptom.startswith(RAISES):
        return f"{finding.api} raises {one_line(str(witness.got), 110)}"
    if cause in (Cause.CRASH, Cause.HANG):
        return f"{finding.api} {'crashes' if cause == Cause.CRASH else 'hangs'} in the {result}"
    if symptom not in NUMERIC:
        return f"{finding.api}, {result}: {symptom or cause}"
    if impact_of(member) is Impact.LOST_DIGITS:
        return f"{finding.api} loses digits of the {result} ({cause})"
    return f"{finding.api} gives {'NaN or inf in the' if symptom == NON_FINITE else 'a wrong'} {result} ({cause})"
