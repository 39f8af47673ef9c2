"""What every report of an audit or a comparison goes by: its layer calls, its defects and how it stands."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from layerdiff.reports.model.defect import Defect, Impact, Member
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.run import Run
from layerdiff.reports.model.trigger import Trigger
from layerdiff.reports.model.whole_model import (
    AGREED,
    COMPARISON,
    FUSED,
    INCONCLUSIVE,
    JUDGED,
    MAJOR,
    MINOR,
    NOT_JUDGED,
    LayerRow,
    ModelRecord,
)

from .defects import defects

KNOWN = "known"
STATES = (MAJOR, MINOR, KNOWN, INCONCLUSIVE, NOT_JUDGED, AGREED, FUSED)  # the worst first


class Outcome(NamedTuple):
    """A row with its findings."""

    row: LayerRow
    findings: tuple[Finding, ...]

    @property
    def state(self) -> str:
        """A later release's status counts as inconclusive."""
        if self.findings and all(finding.status == KNOWN for finding in self.findings):
            return KNOWN
        return self.row.status if self.row.status in STATES else INCONCLUSIVE


@dataclass(frozen=True)
class LayerCall:
    """One call of a layer, in all dtypes and stages."""

    key: str  # its layer's name and which of that layer's calls it is, so that a link works in a later report too
    outcomes: tuple[Outcome, ...]


class Parting(NamedTuple):
    call: LayerCall
    row: LayerRow


def record_of(run: Run) -> ModelRecord:
    assert run.model is not None
    return run.model


def layer_calls(run: Run) -> list[LayerCall]:
    """In order of execution. A cast can give one dtype more calls than another, so depth does not pair them."""
    depths: defaultdict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
    groups: defaultdict[tuple[str, str, int], list[Outcome]] = defaultdict(list)
    for outcome in sorted(_outcomes(run), key=lambda outcome: outcome.row.depth):
        row = outcome.row
        seen = depths[row.layer, row.op, row.dtype]
        groups[row.layer, row.op, seen.setdefault(row.depth, len(seen))].append(outcome)
    order = {dtype: place for place, dtype in enumerate(dtypes_of(run))}
    calls, turns = [], Counter[str]()
    for (layer, *_), own in groups.items():
        turns[layer] += 1
        own.sort(key=lambda outcome: (order[outcome.row.dtype], outcome.row.stage != "forward"))
        calls.append(LayerCall(f"{layer}@{turns[layer]}", tuple(own)))
    return calls


def _outcomes(run: Run) -> list[Outcome]:
    """A row names only its worst finding. The others of its layer go to the rows that name one."""
    by_id: defaultdict[str, list[Finding]] = defaultdict(list)
    by_place: defaultdict[tuple[str, ...], list[Finding]] = defaultdict(list)
    rows = record_of(run).layers
    named = {row.finding for row in rows}
    for finding in run.findings:
        by_id[finding.id].append(finding)
        if finding.id not in named:
            by_place[finding.layer, finding.dtype, finding.stage].append(finding)

    def findings(row: LayerRow) -> tuple[Finding, ...]:
        if not row.finding:
            return ()
        worst = [one for one in by_id[row.finding] if one.layer == row.layer] or by_id[row.finding][:1]
        return (*worst, *by_place[row.layer, row.dtype, row.stage])

    return [Outcome(row, findings(row)) for row in rows]


def dtypes_of(run: Run) -> list[str]:
    return list(dict.fromkeys(row.dtype for row in record_of(run).layers))


def worst_state(outcomes: Iterable[Outcome]) -> str:
    return min((outcome.state for outcome in outcomes), key=STATES.index)


def counts_by_dtype(calls: Iterable[LayerCall]) -> dict[str, dict[str, int]]:
    """How many layer calls have each state as their worst, the worst first."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        for dtype in dict.fromkeys(outcome.row.dtype for outcome in call.outcomes):
            counts[dtype][worst_state(one for one in call.outcomes if one.row.dtype == dtype)] += 1
    return {dtype: {state: own[state] for state in STATES if own[state]} for dtype, own in counts.items()}


def model_defects(run: Run) -> list[Defect]:
    """What is not known comes first, and of that the majors. Otherwise they keep the order of the findings."""
    places = {id(finding): place for place, finding in enumerate(run.findings)}
    layers: defaultdict[int, list[str]] = defaultdict(list)
    for row, findings in _outcomes(run):
        for finding in findings:
            layers[id(finding)].append(row.layer)

    def order(member: Member) -> tuple[bool, bool, int]:
        return member.finding.status == KNOWN, not member.major, places[id(member.finding)]

    def in_model(defect: Defect) -> Defect:
        members = sorted(defect.members, key=order)
        finding, witness = members[0]
        return replace(
            _as_difference(defect, finding) if record_of(run).task == COMPARISON else defect,
            members=tuple(members),
            layers=tuple(dict.fromkeys(name for one, _ in members for name in (one.layer, *layers[id(one)]))),
            findings=tuple(dict.fromkeys(one.id for one, _ in members)),
            case=witness.case,
            target=finding.target,
            message=witness.message,
            status=finding.status,
            # Where nothing was probed, one input says nothing of what others would show it.
            trigger=defect.trigger if any(one.trigger for _, one in members) else Trigger("", ()),
        )

    return sorted(map(in_model, defects(run.findings)), key=lambda defect: order(defect.members[0]))


def _as_difference(defect: Defect, first: Finding) -> Defect:
    """A port that rounding does not excuse computes another function, however near the two are."""
    title = f"{first.op} differs{' in its gradient' * (first.stage != 'forward')} ({defect.cause})"
    impact = Impact.WRONG_RESULT if defect.severity == MAJOR else Impact.LOST_DIGITS
    return replace(defect, title=title, impact=str(impact))


def is_red(run: Run, defect: Defect) -> bool:
    worst = defect.members[0]
    return worst.finding.status != KNOWN and (worst.major or run.fail_on == MINOR)


def first_parting(run: Run, calls: Iterable[LayerCall]) -> Parting | None:
    """Where the two models of a comparison first part. Its findings are in that order."""
    first = next((finding for finding in run.findings if finding.severity == MAJOR), None)
    if record_of(run).task != COMPARISON or first is None:
        return None
    found = (Parting(call, row) for call in calls for row, own in call.outcomes if any(one is first for one in own))
    return next(found, None)


def shortfalls(run: Run) -> list[str]:
    """Why the lack of a finding is no pass."""
    judged = run.findings or any(row.status in JUDGED for row in record_of(run).layers)
    return [*run.problems, *([] if judged else ["No layer was judged."])]


def model_tone(run: Run) -> str:
    """The state whose colour the verdict has."""
    for severity in (MAJOR, MINOR):
        if any(finding.severity == severity and finding.status != KNOWN for finding in run.findings):
            return severity
    return INCONCLUSIVE if run.interrupted or shortfalls(run) else AGREED
