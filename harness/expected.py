"""What a run expects, from the known file and the baseline: gather it, replay it in each job, and settle the run."""

from __future__ import annotations

import functools
import hashlib
import math
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from . import known_file
from .adapters.chain import JOIN
from .adapters.process import Closed
from .cases.dtypes import INTEGER
from .entry import Claim, Entry
from .hunt import hunt
from .judge import Judge
from .ledger import Ledger, Result
from .marking import Source, fault_of, marked
from .matching import covering
from .plan import Job
from .recheck import recheck
from .regressions import Replay
from .replay import load_case
from .reports import folder
from .reports.finding import Finding, merged
from .reports.message import witnesses
from .reports.run import Recheck, Run
from .subject import Subject
from .targets import apis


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
        facts = ascii([[replace(entry, reason="", link="") for entry in source.entries] for source in self.sources])
        passed = [one for source in self.sources for one in (source.run.passed if source.run else source.kept)]
        flagged = [entry.key for source in self.sources for entry in source.entries if entry.regressed]
        return (
            hashlib.sha256((facts + "".join(map(ascii, [*passed, *flagged]))).encode()).hexdigest()[:16] if self else ""
        )


def _share(source: Source, op: str) -> Source:
    return replace(
        source,
        entries=tuple(entry for entry in source.entries if op in (entry.op, entry.op.partition(JOIN)[0])),
        run=source.run and replace(source.run, passed=tuple(one for one in source.run.passed if one.op == op)),
        kept=tuple(one for one in source.kept if one.op == op),
    )


def gather(known: Path | None, baseline: Path | None) -> Expectations:
    sources = [] if known is None else [known_file.read(known)]
    return Expectations((*sources, *([] if baseline is None else [of_baseline(folder.load(baseline))])))


def of_baseline(run: Run) -> Source:
    entries = tuple(Entry.of(finding, witness) for finding in run.findings for witness in witnesses(finding))
    return Source(
        "baseline",
        run.started,
        entries,
        replace(run, tallies=(), findings=(), rechecks=(), absent=(), exhibits=(), conventions=()),
    )


def work(job: Job, ledgers: Sequence[Ledger], expectations: Expectations, *, until: float = math.inf) -> Result:
    """Replay the earlier cases of the job's op and dtype, unless these ledgers have had them, and then hunt."""
    share, load = expectations.share(job.op.name), functools.cache(load_case)
    with suppress(Closed):
        for ledger in ledgers:
            if share and ledger.replays is None:
                _replay(job, ledger, share, until)
                _replay_passed(job, ledger, share, until, load)
    load.cache_clear()
    result = hunt(job, ledgers, until=until)
    replays = [replay for ledger in ledgers for replay in ledger.replays or ()]
    regressions = [finding for ledger in ledgers for finding in ledger.regressions]
    if not replays and not regressions:
        return result
    findings = merged([*(finding for _, finding in replays if finding), *regressions, *result.findings])
    return replace(result, findings=tuple(findings), rechecks=tuple(done for done, _ in replays))


def settle(run: Run, rechecks: Iterable[Recheck], expectations: Expectations) -> Run:
    if not expectations:
        return run
    run = replace(run, rechecks=tuple(dict.fromkeys(rechecks)))
    for source in expectations.sources:
        run = marked(run, source)
    return run


def replayed(
    subject: Subject, claims: Sequence[Claim], until: float = math.inf
) -> Iterator[tuple[Recheck, Finding | None]]:
    """Each witness once, though both sources have it."""
    faults = [claim.fault for claim in claims]
    done = set()
    for claim in claims:
        if claim.entry.key not in done and time.monotonic() < until:
            done.add(claim.entry.key)
            yield recheck(subject, claim, [fault for fault in faults if fault != claim.fault])


def _replay(job: Job, ledger: Ledger, share: Expectations, until: float) -> None:
    replays = ledger.replays = []
    dtypes = _dtypes(job)
    ops = {entry.op for source in share.sources for entry in source.entries}
    for op, subject in _subjects(job.op.name, ledger.subject, sorted(ops), ledger.hunted):
        target, api = subject.target, subject.api
        claims = [[c for c in source.claims(target, api, op) if c.entry.dtype in dtypes] for source in share.sources]
        done = list(replayed(subject, [claim for own in claims for claim in own], until))
        by_key = {one.key: one for one, _ in done}
        deciding = [claim.after(by_key.get(claim.entry.key), target, api) for claim in claims[0]]
        known = [claim.fault for claim in deciding if claim.stands]
        if subject is ledger.subject:
            ledger.known = known
        unchanged = {claim.entry.key: not claim.change for claim in deciding}
        for one, found in done:
            # A first mark, so that merging keeps a witness that is not known beside one that is.
            if found and unchanged.get(one.key, bool(covering(known, fault_of(found, found.causes[0])))):
                found = replace(found, causes=(replace(found.causes[0], status="known"),))
            replays.append((one, found))


def _replay_passed(job: Job, ledger: Ledger, share: Expectations, until: float, load: Callable[[str], Judge]) -> None:
    subject = ledger.subject
    witnessed = {done.case for done, _ in ledger.replays or ()}
    replay = Replay(subject, ledger.passes, witnessed, ledger.known, until, load)
    for source in share.sources:
        ledger.regressions += replay.regressions(source.passed(subject.target, subject.api, job.op.name, _dtypes(job)))


def _dtypes(job: Job) -> set[str]:
    return {job.dtype, *[INTEGER] * (job.integers or job.op.discrete)}


def _subjects(own: str, subject: Subject, ops: Iterable[str], hunted: Container[str]) -> Iterator[tuple[str, Subject]]:
    """The job's own, then those of the chains that begin with its op and were not drawn, if the run has their links."""
    yield own, subject
    for op in ops:
        if op != own and op not in hunted and all(link in hunted for link in op.split(JOIN)):
            routes = apis(subject.target.adapter, op)
            yield from ((op, replace(subject, api=api)) for api in routes if api.partition(JOIN)[0] == subject.api)
