"""What one subject has shown of one op so far, and the tallies and findings that this comes to."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from .accuracy import Accuracy
from .adapters.call import Observation
from .adapters.series import form
from .cases.case import Case
from .cases.catalogue import OPS, Op
from .cases.chain import signature_of_part
from .cases.features import types
from .cases.signature import Signature
from .evidence import Evidence
from .examination import Examination
from .expectation import LARGE
from .findings import Reported, findings
from .judge import Judge
from .matching import Fault
from .passes import Passes
from .reports.finding import Finding
from .reports.run import Recheck, Tally
from .shrink import Failure
from .stepwise import Steps
from .subject import Subject
from .verdict import Verdict

MAX_REASONS = 6


@dataclass(frozen=True)
class Result:
    tallies: tuple[Tally, ...]
    findings: tuple[Finding, ...]
    discarded: str = ""  # why a signature was invalid, for when all of them were
    varied: frozenset[str] = frozenset()  # the tensors, options and traits that some judged case had
    rechecks: tuple[Recheck, ...] = ()


@dataclass(eq=False)
class Ledger:
    """It serves one job, or several on the same op and dtype."""

    subject: Subject
    hunted: Container[str] = ()  # the ops that have jobs of their own, so that a chain need not report their faults
    outcomes: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    reasons: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    evidence: Evidence = field(default_factory=Evidence)
    reported: Reported = field(default_factory=Reported)
    accuracy: Accuracy = field(default_factory=Accuracy)
    passes: Passes = field(default_factory=Passes)
    regressions: list[Finding] = field(default_factory=list)  # of the cases that passed in an earlier run
    varied: set[str] = field(default_factory=set)
    met: set[Hashable] = field(default_factory=set)  # features of the signatures that it has had
    parts: dict[tuple[int, ...], tuple[Op, Ledger]] = field(default_factory=dict)  # of a chain, by their links
    replays: list[tuple[Recheck, Finding | None]] | None = None  # of earlier findings' witnesses, once they have run
    known: Sequence[Fault] = ()
    given_up: set[str] = field(default_factory=set)  # regimes
    sound: Hashable = None  # the form of an observation of the present signature that has agreed
    pace: float = 0.0  # and the seconds that its call took
    digits: set[str] = field(default_factory=set)  # the stages in which it has lost digits
    owed: int = 0  # cases still to judge, of the regimes so far
    majors: int = 0
    deaths: int = 0

    def examine(
        self,
        judge: Judge,
        signature: Signature | None,
        *,
        repeat: bool = False,
        probe: bool = False,
        first: Observation | None = None,
        theme: str = "",
    ) -> Verdict:
        seen = Examination(self.subject, judge, repeat=repeat, probe=probe, first=first)
        verdict = seen.verdict(judge, "quick")
        confirm = any(self.evidence.is_new(judge, mismatch) for mismatch in verdict.mismatches)
        if confirm:
            # A fluke that passed for a major failure would make room for more of its like, and end the search early.
            rare = sum(counts.total() for counts in self.outcomes.values()) > 3
            major = any(mismatch.major for mismatch in verdict.mismatches)
            verdict = seen.verdict(judge, "thorough" if major and rare and judge.case.size < LARGE else "firm")
        self.majors += any(mismatch.major for mismatch in verdict.mismatches)
        if probe and signature and (seen.first.status != "unsupported" or seen.first.refused):
            self.met.add(types(signature))
        self.given_up |= {m.stage for m in verdict.mismatches}.intersection(self.subject.unpromised)
        self.digits |= {m.stage for m in verdict.mismatches if m.symptom == "digits"}
        self.deaths += seen.first.status in ("crashed", "hung")
        if verdict.outcome != "unsupported":
            self.owed -= 1
            self.varied.update(judge.case.tensors, judge.case.options, [judge.case.derivative, judge.case.compute])
            self.varied |= judge.case.traits
        if seen.steps and self._handed_on(seen.steps, signature, verdict):
            return verdict
        dtype = judge.op.dtype(judge.case)
        self.outcomes[dtype][verdict.outcome] += 1
        self.accuracy.add(judge, seen.first)
        if verdict.outcome == "agreed":
            self.sound, self.pace = form(seen.first), seen.first.seconds
            if signature:
                self.passes.offer(self.subject, judge, signature, theme)
        if verdict.reason and len(self.reasons[dtype]) < MAX_REASONS:
            self.reasons[dtype][verdict.reason] = None
        for mismatch in verdict.mismatches:
            self.evidence.add(judge, Failure(judge.case, signature, mismatch, seen), confirm)
        return verdict

    def passed(self, op: Op, like: Case, agreed: int, inconclusive: int) -> None:
        """Count cases that needed no examination."""
        self.outcomes[op.dtype(like)].update(agreed=agreed, inconclusive=inconclusive)

    def _handed_on(self, steps: Steps, signature: Signature | None, verdict: Verdict) -> bool:
        """Whether fewer links show a chain's failure, in which case it goes to their ledger."""
        if verdict.mismatches:
            wanted = {(mismatch.stage, mismatch.major) for mismatch in verdict.mismatches}
            shorter = (part for part in steps.shorter() if wanted <= self._faults(*part))
        else:
            alone = steps.culprits.items()
            shorter = (([n], Judge(OPS[case.op], case)) for n, case in alone if case.op not in self.hunted)
        for numbers, judge in shorter:
            _, ledger = self.parts.setdefault(
                tuple(numbers), (judge.op, Ledger(self.subject.part(numbers), self.hunted))
            )
            ledger.examine(judge, signature and signature_of_part(signature, numbers, judge.op, judge.case))
            return True
        return False

    def _faults(self, numbers: Sequence[int], judge: Judge) -> set[tuple[str, bool]]:
        verdict = Examination(self.subject.part(numbers), judge).verdict(judge, "firm")
        return {(mismatch.stage, mismatch.major) for mismatch in verdict.mismatches}

    def with_parts(self, op: Op) -> Iterator[tuple[Op, Ledger]]:
        yield op, self
        for part, ledger in self.parts.values():
            yield from ledger.with_parts(part)


def conclude(op: Op, ledgers: Sequence[Ledger], discarded: str = "") -> Result:
    found: list[Finding] = []
    tallies: list[Tally] = []
    for part, ledger in (pair for whole in ledgers for pair in whole.with_parts(op)):
        subject, others = ledger.subject, [other.subject for other in ledgers if part is op]
        judged = sum(counts.total() - counts["unsupported"] for counts in ledger.outcomes.values())
        own = findings(part, subject, ledger.evidence, ledger.reported, others, judged, ledger.known)
        found += own
        for dtype in ledger.outcomes.keys() - {finding.dtype for finding in own}:  # every failure was refuted
            ledger.outcomes[dtype]["inconclusive"] += ledger.outcomes[dtype].pop("failed", 0)
        tallies += [
            Tally(
                subject.target.name,
                subject.api,
                part.name,
                part.family,
                dtype,
                agreed=counts["agreed"],
                failed=counts["failed"],
                inconclusive=counts["inconclusive"],
                unsupported=counts["unsupported"],
                reasons=tuple(ledger.reasons[dtype]),
            )
            for dtype, counts in ledger.outcomes.items()
        ]
    return Result(tuple(tallies), tuple(found), discarded, frozenset(n for ledger in ledgers for n in ledger.varied))
