"""Make a failing case small. The effort is counted in calls and compilations, so that a seed repeats."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from layerdiff import allowance
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.declare.draw import Discard
from layerdiff.cases.generate.features import ranks_and_dtypes
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.generate.smaller import plainer, refitted, smaller_choices, tidied
from layerdiff.cases.model.case import CONTIGUOUS, FIRST, Case, TensorSpec
from layerdiff.cases.model.ways import LENGTHS, Way
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import CLEARLY, Mismatch
from layerdiff.targets.subject import Subject

from .failures import Failure
from .onset import onset

WORK = {True: 40_000, False: 3_000}  # for a major and a minor finding, in the unit of `Bounds.work`
CALL = 150  # the work of one small case, apart from its trials
PROBE = 1_000  # and of asking what a framework infers
LARGE = 2_000  # elements
COMPILATIONS = {True: 6, False: 1}  # for a major and a minor finding
RESTARTS = 4  # of a worker, for a case that kills it

Taken = Callable[[Case, Mismatch], bool]  # whether a failure is that of a defect which has been seen


def at_onset(subject: Subject, op: Op, failure: Failure) -> Failure:
    """A failure of a model's size, at the least size that shows it. Any other comes back as it is."""
    if failure.signature is None or failure.signature.request.size is None:
        return failure
    steps = onset(subject, failure.case, failure.signature, failure.mismatch)
    while steps:
        case, signature = steps[-1]
        seen = Examination(subject, filled := FilledCase(op, case))
        found = seen.verdict(filled, "quick").like(failure.mismatch)
        if found and found.excess >= min(failure.mismatch.excess, CLEARLY):
            return Failure(case, signature, found, seen, at_onset=True)
        del steps[len(steps) // 2 :]
    return replace(failure, at_onset=True)


def shrink(subject: Subject, op: Op, failure: Failure, taken: Taken = lambda case, mismatch: False) -> list[Failure]:
    """Ever smaller cases with the same symptom and severity, starting with the failure itself. None is `taken`."""
    if failure.signature is None or failure.mismatch.symptom is Symptom.HUNG:
        return [failure]
    start = failure if failure.at_onset else at_onset(subject, op, failure)
    shrinker = _Shrinker(subject, op, start, taken)
    shrinker.history[:0] = [] if start is failure else [failure]
    shrinker.to_first_device()
    shrinker.simplify_way()
    shrinker.simplify_values(layouts_only=True)
    while shrinker.shrink_signature():
        pass
    if failure.mismatch.symptom is not Symptom.CRASHED:
        shrinker.work = max(shrinker.work, WORK[failure.mismatch.weighty] / 4)
    shrinker.simplify_values()
    return [replace(step, case=shrinker.trimmed(step.case).map(tidied)) for step in shrinker.history]


class _Shrinker:
    def __init__(self, subject: Subject, op: Op, failure: Failure, taken: Taken) -> None:
        self.subject, self.op, self.history, self.taken = subject, op, [failure], taken
        self.excess = min(failure.mismatch.excess, CLEARLY)
        self.work: float = WORK[failure.mismatch.weighty]
        self.compilations = COMPILATIONS[failure.mismatch.weighty] if subject.compiles else math.inf
        self.tried: set[str] = {_describe(failure.signature)}
        # A forward fault needs no backward pass, unless asking for one is what selects the faulty kernel.
        self.forward_only = failure.mismatch.stage == "forward"
        if subject.compiles and not failure.mismatch.major:
            self.forward_only = False  # not worth a compilation
        if self.forward_only and not subject.compiles and failure.mismatch.symptom is not Symptom.CRASHED:
            self.forward_only = self.accepts(failure.case, failure.signature)

    def trimmed(self, case: Case) -> Case:
        return replace(case, differentiate=(), cotangents=()) if self.forward_only else case

    @property
    def best(self) -> Failure:
        return self.history[-1]

    @property
    def spent(self) -> bool:
        return self.work <= 0 or allowance.is_spent()

    def accepts(self, case: Case, signature: Signature | None) -> bool:
        wanted = self.best.mismatch
        self.work -= CALL + case.size / 100 + Way.of(case.way).slices // 100
        if not self.op.admits(case):
            return False
        if (filled := if_valid(self.op, self.trimmed(case))) is None:
            return False
        seen = Examination.seeking(self.subject, filled, wanted)
        verdict = seen.verdict(filled, "quick")
        self.work -= seen.further_calls * (CALL + case.size / 100)
        self.work -= (PROBE if seen.probe else 0) + (CALL * 2 * len(self.op.links) if seen.steps else 0)
        if any(mismatch.symptom.has(Sign.FATAL) for mismatch in verdict.mismatches):
            self.work -= WORK[wanted.major] / RESTARTS
        self.work -= filled.bounds.work
        found = verdict.like(wanted)
        if found is None or found.excess < self.excess or self.taken(filled.case, found):
            return False
        self.history.append(Failure(case, signature, found, seen))
        return True

    def to_first_device(self) -> None:
        case, signature = self.best.case, self.best.signature
        if signature and case.placement != FIRST:
            first = replace(signature, placement=FIRST, choices={**signature.choices, "placement": 0})
            self.accepts(replace(case, placement=FIRST), first)

    def simplify_way(self) -> None:
        """A map gets the usual axis and the least length that fail, and an output the plain layout."""
        way = Way.of(self.best.case.way)

        def accepts(other: Way) -> bool:
            signature = self.best.signature and replace(self.best.signature, way=str(other))
            return self.accepts(replace(self.best.case, way=str(other)), signature)

        for detail in way.details:
            way = other if accepts(other := way.without(detail)) else way
        lengths = [length for length in LENGTHS if length < way.slices]
        bisect.bisect_left(lengths, True, key=lambda length: accepts(replace(way, slices=length)))

    def shrink_signature(self) -> bool:
        """Take one step to a smaller signature, if there is one."""
        case, mismatch = self.best.case, self.best.mismatch
        shapes = [spec.shape for spec in (*case.cotangents, case.tensors.get(str(mismatch.item))) if spec]
        shapes = shapes or [case.specs[0].shape]
        focus = {shapes[-1 if isinstance(mismatch.item, str) else 0]: mismatch.index} if mismatch.index else {}
        focus = {shape: index for shape, index in focus.items() if len(shape) == len(index)}
        for signature in self.smaller_signatures():
            self.compilations -= self.compiles(signature)
            seen: list[Case] = []
            tries = 6 if self.subject.compiles or self.work > WORK[mismatch.weighty] * 0.75 else 2
            for candidate in refitted(case, signature, focus):
                # Other values help only a wrong number, and seldom a large case, where some element fails anyway.
                if self.spent or len(seen) >= (1 if isinstance(mismatch.got, str) or candidate.size > LARGE else tries):
                    break
                if candidate not in seen and self.accepts(candidate, signature):
                    return True
                seen.append(candidate)
        return False

    def compiles(self, signature: Signature) -> bool:
        assert self.best.signature is not None
        return not self.subject.by_types or ranks_and_dtypes(signature) != ranks_and_dtypes(self.best.signature)

    def smaller_signatures(self) -> Iterator[Signature]:
        current = self.best.signature
        assert current is not None
        for choices in smaller_choices(current.choices):
            if self.spent or (self.compilations <= 0 and not self.subject.by_types):
                return
            try:
                signature = current.with_choices(choices)
            except Discard:
                continue
            name = _describe(signature)
            affordable = self.compilations > 0 or not self.compiles(signature)
            if name not in self.tried and _weight(signature) <= _weight(current) and affordable:
                self.tried.add(name)
                yield signature

    def simplify_values(self, layouts_only: bool = False) -> None:
        count = len(self.trimmed(self.best.case).specs)
        if self.subject.slow and layouts_only:  # each layout is a compilation, so all go at once
            plain = self.best.case.map(lambda spec: replace(spec, layout=CONTIGUOUS))
            if plain != self.best.case:
                self.accepts(plain, self.best.signature)
            return
        for position in reversed(range(count)):  # cotangents and parameters first: they matter least
            for spec in plainer(self.best.case.specs[position]):
                current = self.best.case.specs[position]
                relaid = spec.recipe is current.recipe
                if self.spent or (layouts_only and not relaid):
                    break
                if relaid and self.subject.slow:
                    continue
                spec = spec if relaid else replace(spec, layout=current.layout)
                if self.accepts(_with(self.best.case, current, spec), self.best.signature) and not relaid:
                    break


def _with(case: Case, old: TensorSpec, new: TensorSpec) -> Case:
    return case.map(lambda spec: new if spec is old else spec)


def _describe(signature: Signature | None) -> str:
    assert signature is not None
    ways = (signature.derivative, signature.placement, signature.compute, signature.way)
    return repr((signature.slots, signature.dtypes, signature.options, signature.differentiate, ways))


def _weight(signature: Signature) -> int:
    """Elements, counting an empty axis as one so that empty cases shrink too."""
    return sum(math.prod(max(extent, 1) for extent in slot.shape) for slot in signature.slots)
