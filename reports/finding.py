"""A finding: one way in which one target disagrees with the reference."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

KINDS = ("dtype", "value", "stability", "error")
SEVERITIES = ("major", "minor")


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
    causes: tuple[Witness, ...]


def finding_id(
    *, adapter: str, device: str, mode: str, api: str, op: str, dtype: str, stage: str, kind: str, severity: str
) -> str:
    """The target's name is left out so that releases compare, and the cause so that better diagnosis keeps ids."""
    key = "\n".join((adapter, device, mode, api, op, dtype, stage, kind, severity))
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:12]


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each target and id, with the first witness of each cause."""
    found: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        if (first := found.setdefault((finding.target, finding.id), finding)) is not finding:
            known = {witness.cause for witness in first.causes}
            causes = (*first.causes, *(witness for witness in finding.causes if witness.cause not in known))
            found[finding.target, finding.id] = replace(first, count=first.count + finding.count, causes=causes)
    return list(found.values())


def regraded(finding: Finding, witness: Witness, kind: str, severity: str) -> Finding:
    """The finding of this witness alone, with the id that this kind and severity give it."""
    where = {name: getattr(finding, name) for name in ("adapter", "device", "mode", "api", "op", "dtype", "stage")}
    shown = {name: getattr(witness, name) for name in ("cause", "case", "got", "want", "message")}
    identity = finding_id(**where, kind=kind, severity=severity)
    return replace(finding, id=identity, kind=kind, severity=severity, causes=(witness,), **shown)
