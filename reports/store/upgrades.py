"""Fill in what an older findings.json leaves out, so that no other module needs to know of older files."""

from __future__ import annotations

from dataclasses import replace

from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding, Witness
from layerdiff.reports.model.measure import Measure, exception_symptom, numeric_symptom, scaled_error
from layerdiff.reports.model.run import Run


def upgraded(run: Run) -> Run:
    families = {**{tally.op: tally.family for tally in run.tallies}, **run.families}
    return replace(run, families=families, findings=tuple(map(_with_witnesses, run.findings)))


def _with_witnesses(finding: Finding) -> Finding:
    """A finding that lists no causes is its own witness."""
    own = Witness(finding.cause, finding.case, finding.got, finding.want, finding.message)
    causes = (w if w.measure.symptom else replace(w, measure=_measure(w)) for w in finding.causes or (own,))
    return replace(finding, causes=tuple(causes))


def _measure(witness: Witness) -> Measure:
    """What the numbers of a witness without a measure still tell."""
    got, want = witness.got, witness.want
    if isinstance(got, str) or isinstance(want, str):
        return Measure(exception_symptom(str(got), False) if witness.cause == Cause.EXCEPTION else "")
    if witness.cause in (Cause.NOT_REPEATABLE, Cause.MODE):  # these may not be held against the reference
        return Measure()
    return Measure(numeric_symptom(got, want), error=scaled_error(got, want))
