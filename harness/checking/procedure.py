"""The order of a check's work: in each dtype the cases of the given size, and then the search."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from layerdiff.cases.declare.draw import Discard, Narrowing, Pins, Size
from layerdiff.cases.generate.model_sizes import GIVEN
from layerdiff.cases.generate.model_values import cases_of_size
from layerdiff.cases.generate.signature import Request, Signature, build, outline
from layerdiff.cases.generate.strategies import of_size, stable_seed
from layerdiff.cases.model.case import HUGE, Case
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS
from layerdiff.errors import NothingChecked
from layerdiff.examples import given_cases
from layerdiff.examples.variation import Variation
from layerdiff.judge.filled_case import FilledCase
from layerdiff.known.source import Source
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding
from layerdiff.search.job import Job
from layerdiff.search.record import JobResult, Record, conclude
from layerdiff.search.search import search

from .intent import assumed
from .kernel import Kernel
from .known import is_failure, marked_known
from .setup import CheckSetup
from .severity import graded

ENOUGH = 12  # major failures in one dtype; more would only cost time
ENOUGH_AGAIN = 3  # once an earlier dtype has failed the check
FULL_WORK = 400_000  # elements that the reference computes in the smallest case, up to which all cases are run
FULL_SIZE = 50_000  # and elements of a listed shape
# An example fixes each tensor's dtype and rank.
_NOT_OF_EXAMPLES = ("integer", "mixed", "empty", "high_rank")
_NOT_RECORDED = ("autocast", "jvp", "second_order")


@dataclass
class Procedure:
    setup: CheckSetup
    kernel: Kernel
    required: Collection[str]
    skipped: frozenset[str]
    known: Source | None
    wants_double: bool  # whether float64 was asked for by name
    results: list[JobResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed: bool = False

    def __post_init__(self) -> None:
        if self.setup.variation:
            self.skipped |= {*_NOT_OF_EXAMPLES, *(_NOT_RECORDED if self.setup.op.program else ())}

    def findings(self, results: Sequence[JobResult]) -> list[Finding]:
        kernel = self.kernel
        found = (finding for result in results for finding in result.findings)
        return marked_known(graded(found, self.required, kernel.inferred, kernel.rules), kernel.subject, self.known)

    def replay(self, filled: FilledCase) -> None:
        given = given_cases.GivenCases(Record(filled.op, self.kernel.subject))
        if filled.huge or (self.setup.variation and not given_cases.is_small(filled)):
            given.examine(filled, None)
        else:
            given.record.examine(filled, None, repeat=True, probe=True)
        self.results.append(_with(conclude([given.record]), given.findings))

    def run(self, jobs: Sequence[Job], *, fail_fast: bool) -> None:
        for job in jobs:
            self.results.append(self._in_spite_of_habits(job))
            found = self.findings(self.results[-1:])
            # Once says it all.
            self.skipped |= {finding.stage for finding in found if finding.cause == Cause.FIRST_DERIVATIVES_ONLY}
            self.failed |= any(map(is_failure, found))
            if self.failed and fail_fast:
                break

    def _in_spite_of_habits(self, job: Job) -> JobResult:
        """A float32 habit fails most cases, which would hide any fault. So the job is done again with it allowed."""
        kernel, hinted = self.kernel, list[Finding]()
        stated = kernel.intent
        try:
            while True:
                result = self._job(job)
                if job.dtype == DOUBLE.name and self.wants_double:
                    return result
                intent, hints = assumed(result.findings, kernel.intent, is_loss=self._is_loss())
                if intent == kernel.intent:
                    return _with(result, hinted)
                kernel.intent, hinted = intent, hinted + hints
        finally:
            kernel.intent = stated

    def _is_loss(self) -> bool:
        variation = self.setup.variation
        if variation and self.setup.op.program:
            return () in variation.outlined(variation.least).cotangents
        return self.setup.op.family == "loss"

    def _job(self, job: Job) -> JobResult:
        # Once it has failed, the largest cases would show the same fault again, and slowly.
        job = replace(job, skipped=self.skipped, heavy=not self.failed)
        enough = None if self.known else ENOUGH_AGAIN if self.failed else ENOUGH  # a known fault must hide no other
        given = given_cases.GivenCases(Record(job.op, self.kernel.subject))
        for number, (case, signature) in enumerate(self._given(job)):
            verdict = given.examine(FilledCase(job.op, case), signature, thoroughly=not number)
            if not number and self.setup.variation and verdict.outcome in ("unsupported", "inconclusive"):
                why = verdict.reason or "rounding could explain any result"
                self.notes.append(f"the inputs as they are were not checked in {job.dtype}: {why}")
            if verdict.outcome == "unsupported" or given.record.state.majors >= (enough or math.inf):
                break
        # A failure of the very size that was given is what its user is after, and has taken long enough.
        rest = None if enough and any(map(is_failure, given.findings)) else self._rest(job)
        result = search(rest, [given.record], enough=enough) if rest else conclude([given.record])
        return _with(result, given.findings)

    def _given(self, job: Job) -> Iterator[tuple[Case, Signature]]:
        seed = stable_seed(job.seed, job.dtype)
        if job.dtype not in PRECISIONS:
            return
        if variation := self.setup.variation:
            try:
                signature = _as_given(variation, job)
            except Discard as error:
                if job.dtype == variation.dtype:
                    raise NothingChecked(f"the reference refuses these inputs: {error}") from error
                self.notes.append(f"the reference refuses the inputs in {job.dtype}: {error}")
                return
            yield given_cases.own_case(variation.example, signature, seed), signature
            work = variation.given_work
            yield from ((case, signature) for case in given_cases.further_cases(signature, work, job.cases // 4, seed))
        for shapes in _listed(job.narrowing, large=True):
            size = Size(GIVEN, next(iter(shapes.values())), free=True)
            pins = Pins({k: v[0] for k, v in job.narrowing.options.items() if isinstance(v, list)}, shapes)
            signature = next(of_size(Request(job.op, job.dtype, "model", job.narrowing, size=size), pins, seed), None)  # type: ignore[assignment]
            if signature is None:
                raise NothingChecked(f"no case of {job.op.name} could be made with the shapes {shapes}")
            yield cases_of_size(signature, seed)[-1], signature

    def _rest(self, job: Job) -> Job | None:
        """The search, with as many cases as their size allows."""
        if variation := self.setup.variation:
            if variation.outlined(variation.least).peak > given_cases.PROBED * 2:
                return None
            return replace(job, cases=math.ceil(job.cases * min(FULL_WORK / max(variation.least_work, 1), 1)))
        if (narrowing := searched(job.narrowing)) is None:
            return None
        sizes = [_size(shapes) for shapes in _listed(narrowing, large=False)]
        share = min(FULL_SIZE * len(sizes) / max(sum(sizes), 1), 1) if sizes else 1
        return replace(job, cases=math.ceil(job.cases * share), narrowing=narrowing)


def searched(narrowing: Narrowing) -> Narrowing | None:
    """Without the huge shapes, which get one case each. None if that leaves no shape."""
    if not isinstance(narrowing.shapes, list):
        return narrowing
    small = _listed(narrowing, large=False)
    return replace(narrowing, shapes=small) if small else None


def _as_given(variation: Variation, job: Job) -> Signature:
    size = Size(GIVEN, tuple(axis.given for axis in variation.axes), free=True)
    request = Request(job.op, job.dtype, "model", job.narrowing, size=size)
    return outline(build(request, Pins(variation.options), lambda name, count: 0, {}))


def _listed(narrowing: Narrowing, *, large: bool) -> list[dict[str, tuple[int, ...]]]:
    listed = narrowing.shapes if isinstance(narrowing.shapes, list) else []
    return [shapes for shapes in listed if (_size(shapes) > HUGE) == large]


def _size(shapes: dict[str, tuple[int, ...]]) -> int:
    return max(map(math.prod, shapes.values()))


def _with(result: JobResult, findings: Sequence[Finding]) -> JobResult:
    return replace(result, findings=(*result.findings, *findings))
