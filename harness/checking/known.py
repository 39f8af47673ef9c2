"""A check's findings and a known-findings file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from layerdiff.explain import case_file
from layerdiff.known.marking import marked
from layerdiff.known.source import Source
from layerdiff.reports.model.defect import Member
from layerdiff.reports.model.finding import Finding, Witness, urgency
from layerdiff.reports.model.run import Run, TargetRecord
from layerdiff.targets.subject import Subject


def is_failure(finding: Finding) -> bool:
    return finding.severity == "major" and (not finding.status or urgency(finding.status) < urgency("known"))


def marked_known(findings: list[Finding], subject: Subject, known: Source | None) -> list[Finding]:
    return findings if known is None else list(marked(_run(findings, subject.target), known).findings)


def accept(findings: Sequence[Finding], target: TargetRecord, path: Path, reason: str | None) -> int:
    """The number of entries that were added."""
    from layerdiff.known.accept import accept_run  # it locks the file, which a check itself must do without

    def entered(finding: Finding, witness: Witness) -> Witness:
        """Two kernels of one op share no defect. The file is shared, and a user's tensors may be private."""
        witness = replace(witness, root=f"{Member(finding, witness).root}; {finding.api}")
        return replace(witness, case=case_file.outline_in(witness.case)) if case_file.is_file(witness.case) else witness

    own = [replace(f, causes=tuple(entered(f, witness) for witness in f.causes)) for f in findings]
    return accept_run(_run(own, target), path, reason).added


def _run(findings: Sequence[Finding], target: TargetRecord) -> Run:
    ops, dtypes = (tuple({getattr(finding, name) for finding in findings}) for name in ("op", "dtype"))
    return Run(0, 0, "", "", 0.0, (target,), ops, dtypes, (), tuple(findings))
