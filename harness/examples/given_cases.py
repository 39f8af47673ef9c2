"""Cases of the very size that a user gave: their own tensors first, and then other values while the work allows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random

from layerdiff.cases.declare.draw import Choices, Discard, Shape
from layerdiff.cases.generate.model_sizes import GIVEN
from layerdiff.cases.generate.model_values import GENTLE, PERIOD
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.generate.smaller import refitted
from layerdiff.cases.generate.themes import POSITIVE, ROTATION, UNIT, dress
from layerdiff.cases.model.case import CONTIGUOUS, Case, TensorSpec
from layerdiff.cases.model.recipes import SEEDS
from layerdiff.examine.examination import Examination
from layerdiff.explain.diagnosis import because, unprobed
from layerdiff.explain.measure import corner
from layerdiff.explain.witness import Place, new_finding, unprobed_witness
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import Mismatch, Verdict, stored_symptom
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.finding import Finding
from layerdiff.reports.model.measure import Measure, scaled_error
from layerdiff.search import other_calls
from layerdiff.search.record import Record

from .example import Example

PROBED = 2**19  # elements, up to which a failure's cause is looked for in the case itself
WORK = 150_000_000  # elements that the reference may compute in the further cases of this size
SLICES = (1, 8, 130)  # the lengths to which axes are cut


def own_case(example: Example, signature: Signature, seed: int) -> Case:
    plain = signature.request.narrowing.contiguous
    tensors = {
        name: replace(spec, dtype=signature.dtypes[name], layout=CONTIGUOUS if plain else spec.layout)
        for name in signature.dtypes
        for spec in [example.tensors[name].spec]
    }
    return signature.case(tensors, cotangents_for(signature, seed), {})


def cotangents_for(signature: Signature, seed: int) -> tuple[TensorSpec | None, ...]:
    """A loss has one, which by chance could be too small to show anything."""
    random = Random(seed)

    def cotangent(shape: Shape) -> TensorSpec:
        size = math.prod(shape)
        recipe = POSITIVE if size <= 4 else UNIT if size <= PROBED else replace(GENTLE, period=PERIOD)
        return TensorSpec(shape, signature.precision.name, recipe.seeded(random.randrange(SEEDS)))

    return tuple(shape if shape is None else cotangent(shape) for shape in signature.cotangents)


def further_cases(signature: Signature, work: int, most: int, seed: int) -> Iterator[Case]:
    for turn in range(min(ROTATION, most, WORK // max(work, 1))):
        yield dress(signature, turn, seed + turn)


def is_small(filled: FilledCase) -> bool:
    """The scores of attention are large long before its tensors are."""
    return max(filled.case.size, filled.op.peak(filled.case)) <= PROBED and not filled.huge


class GivenCases:
    """A small one is examined like any other. Every probe of a large one is dear, so its failures go to its slices."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self._unreduced: dict[Place, Finding] = {}

    @property
    def findings(self) -> list[Finding]:
        """Of the failures that no slice shows."""
        return list(self._unreduced.values())

    def examine(self, filled: FilledCase, signature: Signature | None, *, thoroughly: bool = False) -> Verdict:
        """`thoroughly` also repeats the call, and makes it in other ways."""
        record = self.record
        if is_small(filled):
            verdict = record.examine(filled, signature, repeat=thoroughly, probe=thoroughly)
            if thoroughly and signature and verdict.outcome == "agreed" and other_calls.suits(filled):
                other_calls.call_in("no_grad", record, filled, signature)
        else:
            verdict = self._examine_large(filled, signature)
        if verdict.outcome in ("agreed", "failed"):
            record.counts.tried(GIVEN)
        return verdict

    def _examine_large(self, filled: FilledCase, signature: Signature | None) -> Verdict:
        record, seen = self.record, Examination(self.record.subject, filled)
        verdict = seen.verdict(filled, "firm")
        record.state.learn("", seen, verdict)
        if verdict.outcome != "unsupported":
            record.counts.tried(*filled.case.tensors, *filled.case.options, *filled.case.traits)
        left, sliced = list(verdict.mismatches), False
        for case, smaller in _slices(filled.case, signature, left) if signature and left else ():
            shown = record.examine(FilledCase(filled.op, case), smaller)
            sliced |= shown.outcome != "unsupported"
            if not (left := [mismatch for mismatch in left if not shown.like(mismatch)]):
                break
        record.counts.add(filled, seen.first, verdict, sure=bool(left))
        for mismatch in left:
            self._keep(filled, mismatch, sliced)
        return verdict

    def _keep(self, filled: FilledCase, mismatch: Mismatch, sliced: bool) -> None:
        diagnosis = unprobed(mismatch)
        if mismatch.symptom is Symptom.NON_FINITE:
            diagnosis = because(Cause.NAN_OR_INF)
        elif mismatch.symptom.has(Sign.UNEXPLAINED) and sliced:
            diagnosis = because(Cause.WRONG_AT_THIS_SIZE, "right on the slices that were tried")
        place = Place(filled.op.dtype(filled.case), mismatch.stage, diagnosis.kind, mismatch.major)
        if place not in self._unreduced:
            error = scaled_error(mismatch.got, mismatch.want)
            measure = Measure(stored_symptom(mismatch), corner(filled), error)
            witness = unprobed_witness(self.record.subject, filled, mismatch, diagnosis, measure)
            self._unreduced[place] = new_finding(filled.op, self.record.subject, place, (witness,), 1)


def _slices(case: Case, signature: Signature, wrong: Sequence[Mismatch]) -> Iterator[tuple[Case, Signature]]:
    """The smallest first, each cut around the wrong element and then from the end, where the last tile is."""
    focus: dict[Shape, Shape] = {}
    for mismatch in (mismatch for mismatch in wrong if mismatch.index):
        spec = case.tensors[mismatch.item] if isinstance(mismatch.item, str) else case.cotangents[mismatch.item or 0]
        focus |= {spec.shape: mismatch.index} if spec else {}
    for choices in _cuts(signature.choices):
        try:
            smaller = signature.with_choices(choices)
        except Discard:
            continue
        if sum(math.prod(slot.shape) for slot in smaller.slots) <= PROBED / 2:
            around, _, tail, *_ = refitted(case, smaller, focus)
            if signature.request.op.peak(around) <= PROBED / 2:
                yield from ((one, smaller) for one in (around, *([tail] if tail != around else [])))


def _cuts(choices: Choices) -> list[Choices]:
    """All axes are cut, or all but one, which may be what the fault needs."""
    shapes: Mapping[str, Shape] = {name: shape for name, shape in choices.items() if isinstance(shape, tuple)}
    cuts = {
        (name, tuple(n if axis == kept else min(n, length) for axis, n in enumerate(shape)))
        for name, shape in shapes.items()
        for kept in range(-1, len(shape))
        for length in SLICES
    }
    ordered = sorted(cuts, key=lambda cut: (math.prod(cut[1]), cut))
    return [{**choices, name: shape} for name, shape in ordered if shape != shapes[name]]
