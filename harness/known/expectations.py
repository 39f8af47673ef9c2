"""What a run expects, from the known file and the baseline: gather it, and settle the run against it."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from layerdiff import deadline
from layerdiff.adapters.chain import JOIN
from layerdiff.reports.model.run import Recheck, Run
from layerdiff.reports.store import folder
from layerdiff.targets.subject import Subject

from . import known_file
from .entry import AppliedEntry, KnownEntry
from .marking import marked
from .recheck import Replayed, recheck
from .source import Source


@dataclass(frozen=True)
class Expectations:
    sources: tuple[Source, ...] = ()  # the first decides what is known

    def __bool__(self) -> bool:
        return bool(self.sources)

    def share(self, op: str) -> Expectations:
        """What this op's jobs need: its own entries, and those of the chains that begin with it."""
        return Expectations(tuple(_share(source, op) for source in self.sources))

    @property
    def digest(self) -> str:
        """Of all that bears on a job's result, so that a better reason or another path does not change it."""
        facts = _listed(_listed(map(_facts, source.entries)) for source in self.sources)
        passed = [one for source in self.sources for one in (source.run.passed if source.run else source.kept)]
        flagged = [entry.key for source in self.sources for entry in source.entries if entry.regressed]
        entries = (entry for source in self.sources for entry in source.entries)
        triggers = [(entry.defect, entry.trigger, entry.extent, entry.lost) for entry in entries if entry.trigger]
        text = facts + "".join(map(ascii, [*passed, *flagged, *triggers]))
        return hashlib.sha256(text.encode()).hexdigest()[:16] if self else ""


def _facts(entry: KnownEntry) -> str:
    """Journals store a digest of this text, so it is part of their format and must not follow the class."""
    m = entry.measure
    measure = f"symptom={m.symptom!a}, only_with={m.only_with!a}, error={m.error}, worst={m.worst}, plain={m.plain}"
    return (
        f"Entry(id={entry.id!a}, case={entry.case!a}, op={entry.op!a}, dtype={entry.dtype!a}, reason='', "
        f"cause={entry.cause!a}, measure=Measure({measure}), link='', versions={entry.versions!a}, "
        f"target={entry.target!a})"
    )


def _listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(texts)}]"


def _share(source: Source, op: str) -> Source:
    return replace(
        source,
        entries=tuple(
            entry for entry in source.entries if any(op in (own, own.partition(JOIN)[0]) for own in entry.ops)
        ),
        run=source.run
        and replace(source.run, passed=tuple(one for one in source.run.passed if one.op == op), reached=()),
        kept=tuple(one for one in source.kept if one.op == op),
    )


def gather(known: Path | None, baseline: Path | None) -> Expectations:
    sources = [] if known is None else [known_file.read(known)]
    earlier = [] if baseline is None else [of_baseline(folder.load_ops(baseline, "a baseline"))]
    return Expectations((*sources, *earlier))


def of_baseline(run: Run) -> Source:
    entries = tuple(KnownEntry.of(finding, witness) for finding in run.findings for witness in finding.causes)
    return Source(
        "baseline",
        run.started,
        entries,
        replace(run, tallies=(), findings=(), rechecks=(), absent=(), exhibits=(), conventions=()),
    )


def settle(run: Run, rechecks: Iterable[Recheck], expectations: Expectations) -> Run:
    if not expectations:
        return run
    run = replace(run, rechecks=tuple(dict.fromkeys(rechecks)))
    for source in expectations.sources:
        run = marked(run, source)
    return run


def replayed(subject: Subject, applying: Sequence[AppliedEntry]) -> Iterator[Replayed]:
    """Each witness once, though both sources have it."""
    done = set()
    for applied in applying:
        if applied.fault and applied.entry.key not in done:
            deadline.before_new_work()
            done.add(applied.entry.key)
            yield recheck(
                subject,
                applied,
                [clause for other in applying if other.fault != applied.fault for clause in other.trigger],
            )
