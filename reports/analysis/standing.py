"""How a run stands against the known file and the baseline. Every report asks here, so that all say the same."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from layerdiff.reports.model.defect import Defect, Member
from layerdiff.reports.model.finding import (
    NEWLY_FOUND,
    REGRESSION,
    SEVERITIES,
    UNDECIDED,
    URGENCY,
    Finding,
    urgency,
)
from layerdiff.reports.model.run import Absence, Run
from layerdiff.reports.model.text import counted, one_line

from .defects import defects, pressure
from .fold import ordered

SOURCES = {"known": "the known file", "baseline": "the baseline"}
# Where a defect is listed, in the order of the lists.
REGRESSIONS, RED, FOUND, OTHER, KNOWN = GROUPS = (
    "Regressions",
    "New or worse",
    "Newly found",
    "Not known, but minor",
    "Known",
)
_NOT_RED = {FOUND: NEWLY_FOUND, OTHER: "new minor", KNOWN: "known"}


def ranked(run: Run) -> list[Defect]:
    """The run's defects, the worst first. Each of their witnesses has its own marks."""
    return list(_ranked(tuple(run.findings)))


@lru_cache(maxsize=1)  # each file of a run asks several times
def _ranked(findings: tuple[Finding, ...]) -> list[Defect]:
    return defects(map(_spelt_out, findings))


def red(run: Run, fail_on: str = "") -> list[Defect]:
    """What turns the run red, regressions first. Of a defect, only the witnesses that do so are kept."""
    groups = grouped(run, fail_on)
    return [*groups[REGRESSIONS], *groups[RED]]


def grouped(run: Run, fail_on: str = "") -> dict[str, list[Defect]]:
    """Each defect in the first group that it has a witness of, and with only those witnesses."""
    groups: dict[str, list[Defect]] = {name: [] for name in GROUPS}
    for defect in ranked(run):
        places = [_group(member, fail_on) for member in defect.members]
        first = min(places, key=GROUPS.index)
        own = [member for member, place in zip(defect.members, places, strict=True) if place == first]
        groups[first].append(defect if len(own) == len(places) else _part(defect, own))
    for name in GROUPS[:-1]:
        groups[name].sort(key=_order)
    return groups


def _group(member: Member, fail_on: str) -> str:
    """Without --fail-on, the reports go by major."""
    origin = member.witness.origin
    if member.status == "known":
        return KNOWN
    if fail_on == REGRESSION:
        is_red = origin == REGRESSION or (member.major and origin != NEWLY_FOUND)
    else:
        is_red = member.major or fail_on == "minor"
    if is_red:
        return REGRESSIONS if origin == REGRESSION else RED
    return FOUND if origin == NEWLY_FOUND else OTHER


def _order(defect: Defect) -> tuple[object, ...]:
    """What came tonight goes before what is older."""
    older = all(member.finding.change == "unchanged" for member in defect.members)
    return pressure(defect.members[0]), SEVERITIES.index(defect.severity), older


def _part(defect: Defect, members: Sequence[Member]) -> Defect:
    """Or a new minor fault would be told in the words of the known major one beside it."""
    (part,) = defects(
        replace(f, causes=(replace(w, defect=defect.id),), note="", count=f.count if w is f.causes[0] else 0)
        for f, w in members
    )
    return replace(part, members=tuple(members))


def _spelt_out(finding: Finding) -> Finding:
    """A finding may have marks that its witnesses lack, as in a run of an earlier release."""
    causes, status = finding.causes, finding.status
    origin = "" if any(witness.origin for witness in causes) else finding.origin
    # The replay that made it worse may have been merged away.
    unexplained = all(witness.status == "known" for witness in causes)
    spelt = []
    for witness in causes:
        leads = witness is causes[0]
        own = status if status in ("", "known") or (leads and unexplained) else witness.status or status
        spelt.append(
            replace(
                witness,
                status=own,
                origin="" if own == "known" else witness.origin or origin,
                note=witness.note or (finding.note if leads else ""),
                link=witness.link or (finding.link if leads else ""),
            )
        )
    return replace(finding, causes=tuple(spelt), origin="")


def homes(found: Iterable[Defect]) -> Callable[[Finding], list[str]]:
    """Gives the id of the defect of each of a finding's witnesses."""
    ids: defaultdict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for defect in found:
        for member in defect.members:
            ids[member.finding.target, member.finding.id][member_position(member)] = defect.id
    return lambda finding: [identity for _, identity in sorted(ids[finding.target, finding.id].items())]


def member_position(member: Member) -> int:
    """Among its finding's witnesses."""
    return next(place for place, witness in enumerate(member.finding.causes) if witness is member.witness)


def pressing(findings: Iterable[Finding]) -> list[Finding]:
    """Majors first. Among those, what came tonight goes before what is older, and the common before the rare."""
    return sorted(
        ordered(findings),
        key=lambda f: (SEVERITIES.index(f.severity), f.change == "unchanged", f.origin != REGRESSION, -f.count),
    )


def known_but_worse(run: Run) -> list[Finding]:
    """Within what the known file accepts, and beyond what the baseline showed."""
    return ordered(f for f in run.findings if f.status == "known" and f.change == "worse")


def absent(run: Run, status: str, source: str | None = None) -> list[Absence]:
    """A witness that both sources have is listed as the known file's."""
    own = [one for one in run.absent if one.status == status and source in (None, one.source)]
    filed = {(one.target, one.case) for one in own if one.source == "known"}
    return [one for one in own if one.source == "known" or (one.target, one.case) not in filed]


def absence_line(one: Absence) -> str:
    where = " ".join(filter(None, (one.id, one.target, one.op, one.dtype)))
    return one_line(f"{where}: {one_line(one.message, 200)}" + (f" ({one.note})" if one.note else ""), 600)


def headline(run: Run) -> str:
    """Such as "1 regression and 2 new major defects; 3 newly found, 40 known, 1 fixed"."""
    groups = grouped(run, run.fail_on)
    # Only our own words, since a verdict is not escaped and a stored mark may be anything.
    ranks = sorted((SEVERITIES.index(one.severity), urgency(one.status)) for one in groups[RED])
    counts = Counter(
        f"{UNDECIDED if run.fail_on == REGRESSION else URGENCY[rank] or 'new'} {SEVERITIES[level]}"
        for level, rank in ranks
    )
    parts = [f"{n:,} {words}" for words, n in counts.items()]
    if parts:
        parts[-1] += " defects" if len(ranks) > 1 else " defect"
    if groups[REGRESSIONS]:
        parts.insert(0, counted(len(groups[REGRESSIONS]), "regression"))
    lead = " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
    if not lead and (groups[FOUND] or groups[OTHER]):
        lead = "No regression" if run.fail_on == REGRESSION else "Nothing new is major"
    rest = [f"{len(groups[name]):,} {words}" for name, words in _NOT_RED.items() if groups[name] or name == KNOWN]
    rest += [f"{n:,} {status}" for status in ("fixed", "not verified") if (n := len(absent(run, status)))]
    return f"{lead or 'Nothing new'}; {', '.join(rest)}"


def context(run: Run, most: int | None = None) -> list[str]:
    """What the run was held against, and which versions changed. `most` limits the findings that it names."""
    files = dict.fromkeys(one.name for one in run.compared if one.source == "known")
    lines = [f"Known findings: {', '.join(files)}"] if files else []
    for one in (one for one in run.compared if one.source == "baseline"):
        changes = "; ".join(one.changes) or "no version changed"
        lines.append(f"{one.target} against {one.name}: {changes}" if one.name else f"{one.target} has no baseline")
    if run.compared:
        lines.append(_replayed(run))
    for f in (worse := known_but_worse(run))[:most]:
        lines.append(f"Known, but worse than in the baseline: {f.id} {f.target} {f.op} {f.dtype} {f.stage}")
    if most is not None and len(worse) > most:
        lines[-1] += f", and {len(worse) - most:,} more"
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
    tried = {(target, one.case) for one in run.rechecks for target in (one.target, "")}
    left = (one for one in run.absent if one.status != "not run" or (one.target, one.case) not in tried)
    return replace(
        run,
        absent=tuple(dict.fromkeys(left)),
        compared=tuple(dict.fromkeys(run.compared)),
        rechecks=tuple(dict.fromkeys(run.rechecks)),
    )
