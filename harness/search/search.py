"""Do one job: draw its cases, and run them on every subject."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from random import Random

from layerdiff import deadline
from layerdiff.cases.declare.draw import Discard, Pins
from layerdiff.cases.generate.features import types
from layerdiff.cases.generate.model_sizes import HEAVY
from layerdiff.cases.generate.model_values import cases_of_size
from layerdiff.cases.generate.signature import Request, Signature
from layerdiff.cases.generate.strategies import BATCH, of_size, stable_seed, stream
from layerdiff.cases.generate.themes import ROTATION, dress
from layerdiff.cases.model.case import CONTIGUOUS, Case
from layerdiff.cases.model.dtypes import FLOAT8, INTEGER
from layerdiff.cases.model.ways import Way
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Verdict
from layerdiff.targets.subject import Subject

from . import other_calls, ways
from .batches import deepen, takes_batches
from .job import Job, affordable, as_offered
from .policy import CHEAP, REGIMES
from .promising import most_promising
from .record import JobResult, Record, conclude
from .state import is_barred
from .theme_order import ThemeOrder
from .tried import HIGH_RANK, LONG_MAP

REPEAT_EVERY = 8
PROBE_EVERY = 8  # signatures, beside each that has new ranks or dtypes
BATCH_ELEMENTS = 50_000
SAMPLES = 12  # signatures, of which one is put in a long map
FEW = 3  # signatures or cases at a time, where a job may well need no more
UNPROBED = ("simd", "long")  # in a hurried job, since another dtype asks what is inferred
BARRED = 12  # signatures in a row on which a subject may raise or crash, before the regime is given up


def search(
    job: Job, records: Sequence[Record], *, enough: int | None = None, bystanders: Sequence[Subject] = ()
) -> JobResult:
    """A subject stops after `enough` major failures. The result covers all that the records hold."""
    for record in records:
        record.begin_job(job)
    work = _Search(job, records, enough or job.cases + 1)
    if job.cases:
        deadline.attempt(work.run)
    for record in records:
        if record.state.majors >= work.enough:  # beside so plain a fault they are noise, and each costs a diagnosis
            record.failures.drop_minors()
    return conclude(records, work.discarded, bystanders, job.explains)


@dataclass
class _Search:
    job: Job
    records: Sequence[Record]
    enough: int
    discarded: str = ""

    def __post_init__(self) -> None:
        self.ways = {record: ways.turns(self.job, record.subject) for record in self.records}
        self.random = {record: Random(stable_seed(self.job.seed, *self.job.place)) for record in self.records}
        self.called: dict[Record, Signature] = {}  # the last signature that each has had in other ways
        self.begun: set[Record] = set()  # those that have had a case of the present regime

    def run(self) -> None:
        for request in self.job.requests():
            with ExitStack() as stack:
                if REGIMES[request.regime].corner and request.dtype != INTEGER:
                    for record in self.records:
                        stack.enter_context(record.state.in_corner())
                self.regime(request)
        for request, records in self.by_request(Request(self.job.op, self.job.dtype, "small", self.job.narrowing)):
            for record in records:
                self.long_maps(request, record)
            self.sizes(request, records)

    def by_request(self, request: Request) -> Iterator[tuple[Request, list[Record]]]:
        """The subjects that can read one stream of signatures. Those without gradients have their own."""
        for gradients in (True, False):
            if own := [record for record in self.records if record.subject.capabilities.gradients == gradients]:
                yield as_offered(request, own[0].subject), own

    def sizes(self, small: Request, records: Sequence[Record]) -> None:
        """Each of the models' sizes, in the first signature that a subject takes. The heavy ones come last."""
        if self.job.dtype in FLOAT8:  # most functions have declined it by now, and large tensors are dear to draw
            records = [record for record in records if record.counts.varied]
        wanted = {record: self.job.sizes(record.subject) for record in records}
        pinning = (s.pins for s in itertools.islice(stream(small, self.job.seed), 2000) if isinstance(s, Signature))
        for size in sorted(dict.fromkeys(itertools.chain(*wanted.values())), key=lambda size: size.kind in HEAVY):
            request = replace(small, regime="model", size=size)
            waiting = [x for x in wanted if size in wanted[x] and self.active(x, request)]
            pins = next(pinning, Pins()) if self.job.narrowing.options else Pins()
            seed = stable_seed(self.job.seed, request.op.name, request.dtype, size)
            for signature in of_size(request, pins, seed) if waiting else ():
                filled_cases = [FilledCase(self.job.op, case) for case in cases_of_size(signature, seed)]
                if not (waiting := [x for x in waiting if not self.takes_size(x, signature, filled_cases, seed)]):
                    break

    def takes_size(self, record: Record, signature: Signature, filled_cases: Sequence[FilledCase], seed: int) -> bool:
        size = signature.request.size
        assert size is not None
        for filled in filled_cases:
            verdict = record.examine(filled, signature, repeat=filled.random)
            if _declines(verdict):
                return False
        if verdict.outcome != "inconclusive":
            record.counts.tried(size.kind)
        if verdict.outcome == "agreed" and not record.subject.compiles and size.kind not in HEAVY:
            self.other_ways(record, filled, signature)
            if not self.job.narrowing.contiguous:
                other_calls.lay_out(record, filled, signature, seed)
        return True

    def other_ways(self, record: Record, filled: FilledCase, signature: Signature) -> None:
        """Once for each signature, on the first case that has agreed and suits."""
        if self.called.get(record) is not signature and other_calls.suits(filled):
            self.called[record] = signature
            for turn in next(self.ways[record], ()):
                drawn = (ways.drawn(kind, filled.case, self.job, self.random[record]) for kind in turn)
                any(self.called_in(way, record, filled, signature) for way in drawn)

    def called_in(self, way: Way, record: Record, filled: FilledCase, signature: Signature) -> bool:
        wanted = way.kind not in self.job.skipped and other_calls.fits(way.kind, filled)
        wanted = wanted and self.active(record, signature.request)
        return wanted and other_calls.call_in(str(way), record, filled, signature)

    def long_maps(self, small: Request, record: Record) -> None:
        if not (count := ways.long_maps(self.job, record.subject)):
            return
        seed = stable_seed(self.job.seed, LONG_MAP)
        random = Random(seed)
        drawn = itertools.islice(stream(replace(small, placed=False), seed), SAMPLES * (count + 2))
        signatures = (signature for signature in drawn if isinstance(signature, Signature))
        while count and (few := list(itertools.islice(signatures, SAMPLES))) and self.active(record, small):
            signature = ways.sample_among(few, random)
            # Stacking undoes a layout, and the equal rows of a broadcast one would hide slices that are mixed up.
            case = dress(signature, 0, seed + count).map(lambda spec: replace(spec, layout=CONTIGUOUS))
            filled = FilledCase(self.job.op, case)
            way = ways.drawn_long(filled.case, self.job, record.subject, random)
            if way and other_calls.suits(filled) and self.called_in(way, record, filled, signature):
                record.counts.tried(LONG_MAP)
                count -= 1

    def regime(self, request: Request) -> None:
        """The subjects share one stream of signatures. A slow one picks the most varied of it for itself."""
        for own, records in self.by_request(request):
            self.read(own, [record for record in records if not record.subject.slow])
            for record in records:
                if record.subject.slow:
                    self.read(own, [record])

    def read(self, request: Request, records: Sequence[Record]) -> None:
        """Each subject reads until it has had its cases."""
        plans, self.begun = {}, set()
        for record in records:
            if quota := self.job.quotas(record.subject).get(request.regime):
                record.state.begin_regime(quota, self.job.seconds(request.regime))
                plans[record] = self.job.draws(record.state.owed, request.regime, record.subject)
        slow = any(record.subject.slow for record in records)
        most = {x: self.job.patience(request.regime, x.subject) for x in plans}
        patience = dict(most)
        start = stable_seed(self.job.seed, request.op.name, request.dtype, request.regime)
        signatures, number = stream(request, self.job.seed, FEW if self.job.effort.brief else BATCH), 0
        while waiting := [x for x in plans if plans[x] and patience[x] > 0 and self.active(x, request)]:
            signature = most_promising(waiting[0].subject, signatures, waiting[0].state) if slow else next(signatures)
            if isinstance(signature, Discard):
                self.discarded = str(signature) or self.discarded
                took, barred = list[Record](), list[Record]()
            else:
                planned = {x: max(plans[x][-1], self.job.least_draws(request.regime, x.subject)) for x in waiting}
                themes = ThemeOrder(signature, start + number * CHEAP.draws, max(planned.values()))
                took, barred = self.signature(themes, planned, number)
            number += 1
            for record in waiting:
                if record in took:
                    plans[record].pop()
                    patience[record] = most[record]
                else:
                    patience[record] -= max(most[record] // BARRED, 1) if record in barred else 1

    def signature(
        self, themes: ThemeOrder, planned: Mapping[Record, int], number: int
    ) -> tuple[list[Record], list[Record]]:
        """Run each subject's cases. Returns the subjects that took the signature, and those that a defect barred."""
        signature, first = themes.signature, FilledCase(self.job.op, themes.cases(1)[0])
        took, barred, wanted = [], [], {}
        for record in planned:
            if record.state.lacks(signature.derivative) or record.reporter.seen.would_kill(first.case):
                continue
            probed = _is_whole(record, signature) and not signature.derivative
            probed &= not (self.job.hurried and signature.request.regime in UNPROBED)
            probed &= (
                (number + 1) % PROBE_EVERY == 0 or record.subject.by_types or types(signature) not in record.state.met
            )
            record.state.begin_signature()
            # The first judged case of a regime is free, so that no compilation uses up the allowance for its values.
            with record.state.metered() if record in self.begun else nullcontext():
                repeat = _repeats(record, themes, 0)
                verdict = record.examine(first, signature, repeat=repeat, probe=probed, theme=themes.theme(0))
            if is_barred(record.subject, verdict):
                barred.append(record)
                continue
            if verdict.outcome != "unsupported":
                took.append(record)
                self.begun.add(record)
                if signature.request.regime == HIGH_RANK:
                    record.counts.tried(HIGH_RANK)
            if not _declines(verdict):
                wanted[record] = planned[record]
            if verdict.outcome == "agreed":
                themes.passed(0, verdict.closeness)
                self.other_ways(record, first, signature)
        # If no case has passed, more values would only show the same again.
        sound = [record for record in self.singly(themes, first.case, wanted) if record.state.sound]
        self.spare(themes, first.case, {x: self.job.spare(first.case, x.subject, number) for x in sound})
        return took, barred

    def spare(self, themes: ThemeOrder, like: Case, seconds: Mapping[Record, float]) -> None:
        """Under a budget, a signature may get more cases than its share."""
        active = partial(self.active, request=themes.signature.request)
        seconds = {x: own for x, own in seconds.items() if own and active(x) and x.subject_for(like) is x.subject}
        batched = {x: own for x, own in seconds.items() if takes_batches(x, like)}
        rest = [x for x in seconds if x not in batched] + deepen(themes, like.size, batched, active)
        self.singly(themes, like, {x: themes.drawn + affordable(like, seconds[x]) for x in rest})

    def singly(self, themes: ThemeOrder, like: Case, wanted: Mapping[Record, int]) -> list[Record]:
        """Run cases until each subject has had those up to its draw. Returns the subjects that declined none.

        They go in batches, which a worker answers while this process judges those of other jobs.
        """
        willing, batch = list(wanted), max(min(ROTATION - 1, BATCH_ELEMENTS // max(like.size, 1)), 1)
        batch = min(batch, FEW) if self.job.hurried else batch
        while waiting := [x for x in willing if themes.drawn < wanted[x] and self.active(x, themes.signature.request)]:
            if not (cases := themes.cases(min(batch, max(wanted[x] for x in waiting) - themes.drawn))):
                break
            if any(record.subject.slow for record in waiting):
                cases = {draw: _laid_out_like(like, case) for draw, case in cases.items()}
            filled_cases = {draw: FilledCase(self.job.op, case) for draw, case in cases.items()}
            for record in waiting:
                own = {draw: one for draw, one in filled_cases.items() if draw < wanted[record]}
                with record.state.metered():
                    if not self.accepts(record, themes, own):
                        willing.remove(record)
        return willing

    def accepts(self, record: Record, themes: ThemeOrder, filled_cases: Mapping[int, FilledCase]) -> bool:
        """Examine the cases, up to the first that the subject declines."""
        filled_cases = {n: one for n, one in filled_cases.items() if not record.reporter.seen.would_kill(one.case)}
        own = list(filled_cases.values())
        ahead = iter(record.subject_for(own[0].case).observe_ahead(own) if own else ())
        for draw, filled in filled_cases.items():
            if not self.active(record, themes.signature.request):
                break
            repeat = _repeats(record, themes, draw)
            verdict = record.examine(
                filled, themes.signature, repeat=repeat, first=next(ahead, None), theme=themes.theme(draw)
            )
            if _declines(verdict):
                return False
            if verdict.outcome == "agreed":
                themes.passed(draw, verdict.closeness)
                self.other_ways(record, filled, themes.signature)
        return True

    def active(self, record: Record, request: Request) -> bool:
        deadline.before_new_work()
        return record.state.goes_on(request.regime, self.enough)


def _is_whole(record: Record, signature: Signature) -> bool:
    """If not, probes would only repeat those of a chain's links."""
    return record.subject.fused or not signature.request.op.links


def _repeats(record: Record, themes: ThemeOrder, draw: int) -> bool:
    sampled = (themes.first + draw) % REPEAT_EVERY == 0 and draw < max(themes.planned, REPEAT_EVERY)
    return sampled and _is_whole(record, themes.signature)


def _declines(verdict: Verdict) -> bool:
    return verdict.outcome == "unsupported" or any(
        mismatch.symptom is Symptom.REFUSES_UNLIKE_TWIN for mismatch in verdict.mismatches
    )


def _laid_out_like(first: Case, case: Case) -> Case:
    layouts = iter([spec.layout for spec in first.specs])
    return case.map(lambda spec: replace(spec, layout=next(layouts)))
