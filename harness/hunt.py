"""Do one job: draw its cases, run them on every subject, and judge."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .adapters.process import Closed
from .cases.catalogue import Op
from .cases.draw import Discard
from .cases.dtypes import INTEGER
from .cases.signature import Request, Signature
from .cases.strategies import stable_seed, stream
from .cases.themes import dress
from .evidence import Evidence
from .findings import Reported, findings
from .judge import Judge, Verdict
from .plan import DRAWS, Job, draws
from .reports.finding import Finding
from .reports.run import Tally
from .shrink import Failure
from .subject import Subject

PATIENCE = 48  # signatures in a row that a subject may be unable to take, before its regime is given up
REPEAT_EVERY = 8
MAX_DEATHS = 3  # each costs a restart, so a subject that keeps crashing or hanging leaves the job
MAX_REASONS = 6


@dataclass(frozen=True)
class Result:
    tallies: tuple[Tally, ...]
    findings: tuple[Finding, ...]
    discarded: str = ""  # why a signature was invalid, for when all of them were
    varied: frozenset[str] = frozenset()  # the tensors that some judged case had, and the options that one set


@dataclass(eq=False)
class Ledger:
    """What one subject has shown so far, in one job or in several on the same op and dtype."""

    subject: Subject
    outcomes: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    reasons: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    evidence: Evidence = field(default_factory=Evidence)
    reported: Reported = field(default_factory=Reported)
    varied: set[str] = field(default_factory=set)
    owed: int = 0  # cases still to judge, of the regimes so far
    majors: int = 0
    deaths: int = 0

    def examine(self, judge: Judge, signature: Signature | None, repeat: bool) -> Verdict:
        observations = self.subject.observations(judge, repeat)
        verdict = judge.verdict(*observations, care="quick")
        confirm = any(self.evidence.is_new(judge, mismatch) for mismatch in verdict.mismatches)
        if confirm:
            # A fluke that passed for a major failure would make room for more of its like, and end the search early.
            rare = sum(counts.total() for counts in self.outcomes.values()) > 3
            major = any(mismatch.major for mismatch in verdict.mismatches)
            verdict = judge.verdict(*observations, care="thorough" if major and rare else "firm")
        dtype = judge.op.dtype(judge.case)
        self.outcomes[dtype][verdict.outcome] += 1
        if verdict.reason and len(self.reasons[dtype]) < MAX_REASONS:
            self.reasons[dtype][verdict.reason] = None
        for mismatch in verdict.mismatches:
            self.evidence.add(judge, Failure(judge.case, signature, mismatch, observations), confirm)
            self.deaths += mismatch.symptom in ("crashed", "hung")
        self.majors += any(mismatch.major for mismatch in verdict.mismatches)
        if verdict.outcome != "unsupported":
            self.owed -= 1
            self.varied.update(judge.case.tensors, judge.case.options)
        return verdict


def hunt(job: Job, ledgers: Sequence[Ledger], *, enough: int | None = None, until: float = math.inf) -> Result:
    """The result covers all that the ledgers hold.

    A subject stops after `enough` major failures, and all stop at the monotonic time `until` or if a worker is closed.
    """
    for ledger in ledgers:
        ledger.owed = ledger.majors = ledger.deaths = 0
    search = _Search(job, ledgers, enough or job.cases + 1, until)
    try:
        for request in job.requests():
            search.regime(request)
    except Closed:
        pass
    for ledger in search.ledgers:
        if ledger.majors >= search.enough:  # beside so plain a fault they are noise, and each costs a diagnosis
            ledger.evidence.drop_minors()
    return conclude(job.op, search.ledgers, search.discarded)


def conclude(op: Op, ledgers: Sequence[Ledger], discarded: str = "") -> Result:
    subjects = [ledger.subject for ledger in ledgers]
    found: list[Finding] = []
    for ledger in ledgers:
        judged = sum(counts.total() - counts["unsupported"] for counts in ledger.outcomes.values())
        own = findings(op, ledger.subject, ledger.evidence, ledger.reported, subjects, judged)
        found += own
        for dtype in ledger.outcomes.keys() - {finding.dtype for finding in own}:  # every failure was refuted
            ledger.outcomes[dtype]["inconclusive"] += ledger.outcomes[dtype].pop("failed", 0)
    tallies = [
        Tally(
            ledger.subject.target.name,
            ledger.subject.api,
            op.name,
            op.family,
            dtype,
            **counts,
            reasons=tuple(ledger.reasons[dtype]),
        )
        for ledger in ledgers
        for dtype, counts in ledger.outcomes.items()
    ]
    return Result(tuple(tallies), tuple(found), discarded, frozenset(n for ledger in ledgers for n in ledger.varied))


@dataclass
class _Search:
    job: Job
    ledgers: Sequence[Ledger]
    enough: int
    until: float
    discarded: str = ""

    def regime(self, request: Request) -> None:
        """All subjects read one stream of signatures, each until it has had its cases."""
        plans = {}
        for ledger in self.ledgers:
            if quota := self.job.quotas(ledger.subject.compiles).get(request.regime):
                ledger.owed += quota
                plans[ledger] = draws(ledger.owed, request.regime, ledger.subject.compiles)
        patience = dict.fromkeys(plans, PATIENCE if request.regime in ("small", "simd", "long") else PATIENCE // 4)
        start = stable_seed(self.job.seed, request.op.name, request.dtype, request.regime)
        signatures = enumerate(stream(request, self.job.seed))
        while waiting := [x for x in plans if plans[x] and patience[x] and self.active(x)]:
            number, signature = next(signatures)
            if isinstance(signature, Discard):
                self.discarded = str(signature) or self.discarded
                took = []
            else:
                turn = start + number * DRAWS[False]
                took = self.signature(signature, turn, [(ledger, plans[ledger][-1]) for ledger in waiting])
            for ledger in waiting:
                if ledger in took:
                    plans[ledger].pop()
                    patience[ledger] = PATIENCE
                else:
                    patience[ledger] -= 1
        if request.regime in ("integer", "mixed") and request.dtype != INTEGER:  # corners must not end the search
            for ledger in self.ledgers:
                ledger.majors = 0

    def signature(self, signature: Signature, turn: int, wanted: list[tuple[Ledger, int]]) -> list[Ledger]:
        """Run each subject's number of cases, and return the subjects that support the signature."""
        took = []
        for draw in range(max(count for _, count in wanted)):
            wanted = [(ledger, count) for ledger, count in wanted if draw < count and self.active(ledger)]
            if not wanted:
                break
            judge = Judge(self.job.op, dress(signature, turn + draw, stable_seed(turn, draw)))
            for ledger, count in list(wanted):
                if ledger.examine(judge, signature, (turn + draw) % REPEAT_EVERY == 0).outcome == "unsupported":
                    wanted.remove((ledger, count))
                else:
                    took += [ledger] * (draw == 0)
        return took

    def active(self, ledger: Ledger) -> bool:
        return ledger.deaths < MAX_DEATHS and ledger.majors < self.enough and time.monotonic() < self.until
