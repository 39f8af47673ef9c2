"""A finding: one way in which one target disagrees with the reference."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from .measure import Measure
from .trigger import Clause, joined

KINDS = ("dtype", "value", "stability", "error")
SEVERITIES = ("major", "minor")
URGENCY = ("new", "worse", "changed", "", "known", "unchanged")  # of the marks that a comparison leaves
# Where a fault that is not known comes from, the most pressing first. An empty origin was not looked into.
REGRESSION, UNDECIDED, NEWLY_FOUND = "regression", "undecided", "newly found"
ORIGINS = (REGRESSION, UNDECIDED, "", NEWLY_FOUND)


class Varied(StrEnum):
    """What a probe changes of a failing call."""

    DTYPE = "dtype"
    LAYOUT = "layout"
    VALUES = "values"
    SIZE = "size"
    CALL = "call"
    CONVENTION = "convention"  # it is judged by another definition of the op
    TWIN = "twin"
    TARGET = "target"


@dataclass(frozen=True)
class ProbeResult:
    """What became of a failing call when one thing about it was changed."""

    varied: str  # a value of `Varied`
    to: str  # such as "float32", "contiguous", or a target's name
    right: bool
    got: float | None = None  # what a twin or another target gave for the witness's element


@dataclass(frozen=True)
class Witness:
    """One cause of a finding, with a shrunk case that shows it."""

    cause: str
    case: str
    got: float | str
    want: float | str
    message: str
    inputs: str = ""  # the case in words: one line for each tensor, then the options
    convention: str | None = None  # another definition of the op, under which the target would be right
    measure: Measure = field(default_factory=Measure)
    status: str = ""  # as of a finding
    follows: bool = False  # whether the call's output is wrong too, which may be all that there is to it
    regressed: bool = False  # whether this very case passed in an earlier run
    result: str = ""  # the output or gradient at fault, such as "y" or "dx"
    probes: tuple[ProbeResult, ...] = ()  # from which the cause was inferred
    count: int = 0  # how many cases showed it, or 0 if that was not recorded
    defect: str = ""  # the id that its root gives it, or that of the entry which covers it
    root: str = ""  # what tells its defect from others: the cause, the op and any particulars, joined by "; "
    trigger: tuple[Clause, ...] = ()
    guards: tuple[str, ...] = ()  # cases that pass, each just outside the trigger
    repeat: bool = False  # whether it was left as it was found, since its defect has a shrunk witness or time was short
    origin: str = ""  # the last three are as of a finding
    note: str = ""
    link: str = ""


@dataclass(frozen=True)
class Finding:
    """The fields from `cause` to `message` are those of the first witness."""

    id: str
    target: str
    adapter: str
    device: str
    mode: str
    api: str
    op: str
    dtype: str
    stage: str
    kind: str
    severity: str
    cause: str
    case: str
    got: float | str
    want: float | str
    message: str
    count: int  # how many cases showed it
    causes: tuple[Witness, ...]  # never empty
    status: str = ""  # new, worse, changed or known: by the known file, or without one by the baseline
    change: str = ""  # new, worse, changed or unchanged: by the baseline
    origin: str = ""  # of what is not known: one of `ORIGINS`
    note: str = ""  # why it is worse or has that origin, or the reason for which it is known
    link: str = ""  # of its entry in the known file
    layer: str = (
        ""  # in a whole model, the module's dotted name. Its `case` is then the line of Python that replays it.
    )


def finding_id(
    *, adapter: str, device: str, mode: str, api: str, op: str, dtype: str, stage: str, kind: str, severity: str
) -> str:
    """The target's name is left out so that releases compare, and the cause so that better diagnosis keeps ids."""
    key = "\n".join((adapter, device, mode, api, op, dtype, stage, kind, severity))
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:12]


def distinct(witnesses: Iterable[Witness]) -> tuple[Witness, ...]:
    """The first of each cause, symptom, result and defect. One that is known never stands in for one that is not,
    nor any for a regression."""
    kept: dict[tuple[str, ...], Witness] = {}
    for witness in witnesses:
        regression = witness.case if witness.regressed else ""
        key = witness.cause, witness.measure.symptom, witness.result, witness.defect, witness.status, regression
        if (first := kept.get(key)) is None:
            kept[key] = witness
            continue
        # Two entries may each cover one of these, and neither their union.
        measure = first.measure if witness.status == "known" else first.measure.widened(witness.measure)
        trigger = joined((*first.trigger, *witness.trigger))
        kept[key] = replace(first, measure=measure, count=first.count + witness.count, trigger=trigger)
    return tuple(kept.values())


def led_by(finding: Finding, witness: Witness) -> Finding:
    causes = (witness, *(other for other in finding.causes if other is not witness))
    shown = {name: getattr(witness, name) for name in ("cause", "case", "got", "want", "message")}
    return replace(finding, causes=causes, **shown)


def urgency(mark: str) -> int:
    """The most urgent is least. A later release's mark counts as new."""
    return URGENCY.index(mark) if mark in URGENCY else 0


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each target and id, with its distinct witnesses and its most urgent marks."""
    found: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        key = finding.target, finding.id
        if key in found:
            first, second = sorted((found[key], finding), key=lambda f: (urgency(f.status), urgency(f.change)))
            causes = distinct((*first.causes, *second.causes))
            finding = replace(first, count=first.count + second.count, causes=causes)
        found[key] = finding
    return list(found.values())


def regraded(finding: Finding, witness: Witness, kind: str, severity: str) -> Finding:
    """The finding of this witness alone, with the id that this kind and severity give it."""
    where = {name: getattr(finding, name) for name in ("adapter", "device", "mode", "api", "op", "dtype", "stage")}
    identity = finding_id(**where, kind=kind, severity=severity)
    return led_by(replace(finding, id=identity, kind=kind, severity=severity, causes=()), witness)
