"""Examine a case on one subject, and hand what it shows to the tally, the failures and the search state."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace

from layerdiff import deadline
from layerdiff.adapters.call import Observation
from layerdiff.cases.declare.catalogue import OPS, Op
from layerdiff.cases.generate.chain import signature_of_part
from layerdiff.cases.generate.features import types
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model.case import Case
from layerdiff.examine.chains import Steps
from layerdiff.examine.examination import Examination
from layerdiff.explain.failures import Failure, Failures
from layerdiff.explain.findings import Reporter
from layerdiff.explain.scene import Scene
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import LARGE
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch, Verdict
from layerdiff.reports.model.finding import Finding, merged
from layerdiff.reports.model.run import Recheck, Tally
from layerdiff.targets.subject import Subject

from .job import Depth, Job
from .passed_cases import PassedCases
from .provisional import Provisional
from .state import SearchState, is_underived
from .tally import Counts
from .tried import DYNAMIC


@dataclass(frozen=True)
class JobResult:
    tallies: tuple[Tally, ...]
    findings: tuple[Finding, ...]
    discarded: str = ""  # why a signature was invalid, for when all of them were
    varied: frozenset[str] = frozenset()  # the tensors, options and traits that some judged case had
    rechecks: tuple[Recheck, ...] = ()
    unexplained: tuple[str, ...] = ()  # the targets that have failures left for a later job
    scenes: tuple[Scene, ...] = field(default=(), compare=False)  # of the witnesses that this job has made


class Record:
    """Of one subject on one op. It serves one job, or several on the same dtype.

    `hunted` are the ops that have jobs of their own, so that a chain need not report their faults.
    """

    def __init__(self, op: Op, subject: Subject, hunted: Container[str] = ()) -> None:
        self.op, self.subject, self.hunted = op, subject, hunted
        self.passes, self.reporter = PassedCases(), Reporter(op, subject)
        self.counts, self.failures, self.state = Counts(), Failures(self.reporter.seen.apart), SearchState()
        self._parts: dict[tuple[int, ...], Record] = {}  # of a chain, by their links
        self._defers, self._provisional = False, Provisional(op, subject)

    def begin_job(self, job: Job) -> None:
        self.state.begin_job()
        self._defers = job.explains == "none"
        self.reporter.effort, self.reporter.seconds = job.effort, job.explaining

    def subject_for(self, case: Case) -> Subject:
        return self.subject.sampled(case, self.reporter.effort.real)

    def examine(
        self,
        filled: FilledCase,
        signature: Signature | None,
        *,
        repeat: bool = False,
        probe: bool = False,
        first: Observation | None = None,
        theme: str = "",
    ) -> Verdict:
        case = filled.case
        seen = Examination(self.subject_for(case), filled, repeat=repeat, probe=probe, first=first)
        verdict = seen.verdict(filled, "quick")
        urgent = (mismatch for mismatch in verdict.mismatches if mismatch.weighty or not self._defers)
        confirm = any(self.failures.is_new(filled, mismatch) for mismatch in urgent)
        if confirm:
            # A fluke that passed for a major failure would make room for more of its like, and end the search early.
            rare = self.counts.total > 3 and not self._defers
            verdict = seen.verdict(filled, "thorough" if verdict.major and rare and case.size < LARGE else "firm")
        # If the run ends while a chain's failure is being traced to its links, it stands as the whole chain's.
        retraced = deadline.attempt(seen.by_own_links, filled) if verdict.mismatches else False
        if retraced:
            verdict = seen.verdict(filled, "firm" if confirm else "quick")
        self.state.learn(case.derivative, seen, verdict)
        if is_underived(case.derivative, seen, verdict):
            return verdict
        if probe and signature and (seen.first.status != "unsupported" or seen.first.refused):
            self.state.meet([types(signature)])
        if verdict.outcome != "unsupported":
            self.counts.tried(*case.tensors, *case.options, *case.traits, case.derivative, case.compute)
            self.counts.tried(*[DYNAMIC] * bool(seen.first.compiled_at))
        if seen.steps and deadline.attempt(self._handed_on, seen.steps, signature, verdict):
            return verdict
        self.counts.add(filled, seen.first, verdict)
        if verdict.outcome == "agreed" and signature and not verdict.closeness:
            self.passes.offer(self.subject, filled, signature, theme)
            self.reporter.seen.passed.extend([case] if case.size < LARGE else [])
        for mismatch in verdict.mismatches:
            failure = Failure(case, signature, mismatch, seen)
            if mismatch.symptom is Symptom.CRASHED and mismatch.major and confirm and not self.subject.own:
                self.reporter.explain_now(failure)
            self.failures.add(filled, failure, confirm)
            self.reporter.results.add(filled, failure)
        return verdict

    def report(self, others: Sequence[Subject], depth: Depth) -> tuple[list[Finding], list[Scene]]:
        """All findings so far, and the scenes of the new witnesses."""
        due = self.failures if depth == "all" else self.failures.take_weighty() if depth == "major" else Failures()
        found, scenes = self.reporter.report(due, others, self.counts.judged)
        waiting = self._provisional.of(self.failures)
        return merged([*found, *waiting]) if waiting else found, scenes

    def with_parts(self) -> Iterator[Record]:
        yield self
        for part in self._parts.values():
            yield from part.with_parts()

    def _handed_on(self, steps: Steps, signature: Signature | None, verdict: Verdict) -> bool:
        """Whether fewer links show a chain's failure, in which case it goes to their record."""
        if verdict.mismatches:
            worst = max(verdict.mismatches, key=lambda mismatch: (mismatch.major, mismatch.stage == "forward"))
            shorter = (part for part in steps.shorter() if self._shows(*part, worst))
        else:
            alone = steps.culprits.items()
            shorter = (([n], FilledCase(OPS[case.op], case)) for n, case in alone if case.op not in self.hunted)
        for numbers, filled in shorter:
            part = self._parts.setdefault(tuple(numbers), Record(filled.op, self.subject.part(numbers), self.hunted))
            part.examine(filled, signature and signature_of_part(signature, numbers, filled.op, filled.case))
            return True
        return False

    def _shows(self, numbers: Sequence[int], filled: FilledCase, wanted: Mismatch) -> bool:
        """Large values between links make a fault minor there. That will do if those links have a major one already."""
        verdict = Examination(self.subject.part(numbers), filled).verdict(filled, "firm")
        part = self._parts.get(tuple(numbers))
        severities = {wanted.major, wanted.major and not (part and part.state.majors)}
        return any(one.stage == wanted.stage and one.major in severities for one in verdict.mismatches)


def conclude(
    records: Sequence[Record], discarded: str = "", bystanders: Sequence[Subject] = (), depth: Depth = "all"
) -> JobResult:
    """`bystanders` are those of the run's other targets, which may be asked for a second opinion."""
    findings: list[Finding] = []
    tallies: list[Tally] = []
    scenes: list[Scene] = []
    for whole in records:
        for record in whole.with_parts():
            others = [*(other.subject for other in records), *bystanders] if record is whole else []
            if record is whole and record.reporter.effort.shares:
                routes = (x for x in records if x is not record and x.subject.target == record.subject.target)
                record.reporter.seen.beside = [
                    one for x in routes for one in x.reporter.seen.witnesses if not one.status
                ]
            found, made = record.report(others, depth)
            findings += found
            scenes += made
            failing = {finding.dtype for finding in found}
            settled = record.counts.settle(record.op, record.subject, failing, final=depth == "all")
            tallies += (replace(tally, underived=record.state.underived) for tally in settled)
    varied = frozenset(name for record in records for name in record.counts.varied)
    waiting = {x.subject.target.name: None for whole in records for x in whole.with_parts() if x.failures.best}
    return JobResult(tuple(tallies), tuple(findings), discarded, varied, (), tuple(waiting), tuple(scenes))
