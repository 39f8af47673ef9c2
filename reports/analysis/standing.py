"""How a run stands against the known file and the baseline. Every report asks here, so that all say the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from layerdiff.reports.model.finding import SEVERITIES, URGENCY, Finding, urgency
from layerdiff.reports.model.run import Absence, Run
from layerdiff.reports.model.text import one_line

from .fold import ordered

SOURCES = {"known": "the known file", "baseline": "the baseline"}


def alarms(run: Run) -> list[Finding]:
    """The findings that are not known, the most pressing first."""
    return pressing(finding for finding in run.findings if finding.status != "known")


def pressing(findings: Iterable[Finding]) -> list[Finding]:
    """Majors first. Among those, what came tonight goes before what is older, and the common before the rare."""
    return sorted(
        ordered(findings),
        key=lambda f: (SEVERITIES.index(f.severity), f.change == "unchanged", f.origin != "regression", -f.count),
    )


def known_but_worse(run: Run) -> list[Finding]:
    """Within what the known file accepts, and beyond what the baseline showed."""
    return ordered(f for f in run.findings if f.status == "known" and f.change == "worse")


def absent(run: Run, status: str, source: str | None = None) -> list[Absence]:
    """One for each target, id and case, though both sources have it."""
    own = (one for one in run.absent if one.status == status and source in (None, one.source))
    return list({(one.target, one.id, one.case): one for one in reversed(list(own))}.values())[::-1]


def absence_line(one: Absence) -> str:
    where = " ".join(filter(None, (one.id, one.target, one.op, one.dtype)))
    return one_line(f"{where}: {one_line(one.message, 200)}" + (f" ({one.note})" if one.note else ""), 600)


def headline(run: Run) -> str:
    """Such as "1 new major and 2 worse minor findings; 40 known, 1 fixed"."""
    found = alarms(run)
    # Only our own words, since a verdict is not escaped and a stored mark may be anything.
    ranks = sorted((urgency(f.status), f.severity) for f in found)
    counts = Counter((severity, URGENCY[rank] or "new") for rank, severity in ranks)
    parts = [f"{n:,} {status} {level}" for level in SEVERITIES for (own, status), n in counts.items() if own == level]
    listed = " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
    lead = f"{listed} finding{'s' if len(found) > 1 else ''}" if found else "Nothing new"
    rest = [f"{len(run.findings) - len(found):,} known"]
    rest += [f"{n:,} {status}" for status in ("fixed", "not verified") if (n := len(absent(run, status)))]
    return f"{lead}; {', '.join(rest)}"


def context(run: Run) -> list[str]:
    """What the run was held against, and which versions changed."""
    files = dict.fromkeys(one.name for one in run.compared if one.source == "known")
    lines = [f"Known findings: {', '.join(files)}"] if files else []
    for one in (one for one in run.compared if one.source == "baseline"):
        changes = "; ".join(one.changes) or "no version changed"
        lines.append(f"{one.target} against {one.name}: {changes}" if one.name else f"{one.target} has no baseline")
    if run.compared:
        lines.append(_replayed(run))
    for f in known_but_worse(run):
        lines.append(f"Known, but worse than in the baseline: {f.id} {f.target} {f.op} {f.dtype} {f.stage}")
    for source, name in SOURCES.items():
        if skipped := Counter(one.note for one in absent(run, "not run", source)):
            lines.append(f"Not run, of {name}: " + "; ".join(f"{n:,} ({why})" for why, n in skipped.items()))
    return lines


def _replayed(run: Run) -> str:
    again, lost = sum(one.again for one in run.passed), sum(len(one.lost) for one in run.passed)
    if not again + lost:
        return "No case that passed before was replayed, so a regression that resembles a known finding cannot show"
    return f"Cases that passed before: {again:,} still pass, {lost:,} do not"


def tidied(run: Run) -> Run:
    """Of runs that were joined: what one of them left to another is not "not run"."""
    tried = {(target, one.id, one.case) for one in run.rechecks for target in (one.target, "")}
    left = (one for one in run.absent if one.status != "not run" or (one.target, one.id, one.case) not in tried)
    return replace(
        run,
        absent=tuple(dict.fromkeys(left)),
        compared=tuple(dict.fromkeys(run.compared)),
        rechecks=tuple(dict.fromkeys(run.rechecks)),
    )
