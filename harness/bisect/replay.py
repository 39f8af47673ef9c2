"""What a case does on one release."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from packaging.version import InvalidVersion, Version

from layerdiff.adapters.client.worker import Limits, StartError
from layerdiff.adapters.failure import shorten
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Sign
from layerdiff.judge.verdict import stored_symptom
from layerdiff.reports.model.run import TargetRecord
from layerdiff.repro.attempts import Attempt, try_on
from layerdiff.targets.workers import started


@dataclass(frozen=True)
class SeenFault:
    """Two are equal if they are the same failure. That goes by what is measured, since a cause is only inferred."""

    api: str
    stage: str
    symptom: str
    major: bool
    stops: bool = field(default=False, compare=False)  # whether the call gave no result
    message: str = field(default="", compare=False)


@dataclass(frozen=True)
class ReleaseReplay:
    faults: tuple[SeenFault, ...] = ()
    unjudged: Mapping[str, str] = field(default_factory=dict)  # the apis that could not show a fault, and why
    problem: str = ""  # why none could


def replay(
    filled: FilledCase, record: TargetRecord, apis: Collection[str], limits: Limits, package: str, release: Version
) -> ReleaseReplay:
    problems: list[str] = []
    with started([record], problems, limits, builds=False) as targets:
        if not targets:
            return ReleaseReplay(problem=f"it does not start: {_gist(problems[0].partition(': ')[2])}")
        (target,) = targets
        if _is_another(running := target.record.versions.get(package.removesuffix("-cpu"), ""), release):
            return ReleaseReplay(problem=f"the target runs {package} {running} in its place; see to its PYTHONPATH")
        try:
            attempts = try_on(filled, [one for one in target.subjects(filled.op.name) if one.api in apis])
        except StartError as error:
            return ReleaseReplay(problem=f"it does not start: {_gist(str(error))}")
    unjudged = dict.fromkeys(apis, " ".join(problems)) | {
        one.subject.api: _why_unjudged(filled, one) for one in attempts
    }
    faults = (
        SeenFault(one.subject.api, m.stage, stored_symptom(m), m.major, m.symptom.has(Sign.STOPS), fault.message)
        for one in attempts
        for fault in one.faults
        for m in [fault.mismatch]
    )
    return ReleaseReplay(tuple(faults), {api: reason for api, reason in unjudged.items() if reason})


def _why_unjudged(filled: FilledCase, attempt: Attempt) -> str:
    if attempt.verdict.outcome == "unsupported":
        return f"the case is unsupported: {attempt.verdict.reason}"
    # Otherwise an inconclusive result is within its bounds, and so is without the failure.
    if attempt.verdict.outcome == "inconclusive" and (filled.op.links or filled.case.derivative):
        return "the case is inconclusive"
    return ""


def _is_another(running: str, release: Version) -> bool:
    try:
        return Version(Version(running).base_version) != Version(release.base_version)
    except InvalidVersion:  # a plug-in need not say
        return False


def _gist(text: str) -> str:
    """A traceback's last exception, or all of another message."""
    exceptions = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", text, re.MULTILINE)
    return shorten(exceptions[-1] if exceptions else " ".join(text.split()))
