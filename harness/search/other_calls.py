"""Make a call that has agreed again, in the other ways that programs make it. The right answer stays the same."""

from __future__ import annotations

from dataclasses import replace
from random import Random

from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model.case import CONTIGUOUS, FIRST, LAYOUTS, Case, TensorSpec
from layerdiff.cases.model.ways import FORMS, MAPS, NO_GRAD, PER_SAMPLE, SUMS, kind_of
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import LARGE

from .policy import MAPPED_ELEMENTS
from .record import Record

MILD = 200.0  # the largest input with which no slice of a vmap, and no change of the output, can overflow
# A layout that repeats rows has other values.
_RELAID = tuple(name for name in LAYOUTS if name not in (CONTIGUOUS, "broadcast"))


def suits(filled: FilledCase) -> bool:
    """Whether a failure in another way would be plain to read."""
    case, e = filled.case, filled.expectation
    plain = filled.uniform and not (case.derivative or case.compute or case.way) and case.placement == FIRST
    return plain and e.ordinary and bool((e.inputs.sizes <= MILD).all())


def fits(way: str, filled: FilledCase) -> bool:
    op, case, kind = filled.op, filled.case, kind_of(way)
    if kind not in MAPS:
        return kind in (NO_GRAD, *FORMS) or bool(case.differentiate)
    if op.draws(case.options) or any(name in case.tensors for name in op.writable(case.options)):
        return False
    if kind == SUMS:  # each element of the output takes slices of its own
        return 3 * filled.expectation.want[0].size * case.size <= MAPPED_ELEMENTS // 16
    return bool(case.differentiate) if kind == PER_SAMPLE else case.size < LARGE or kind in MAPS[:2]


def call_in(way: str, record: Record, filled: FilledCase, signature: Signature) -> bool:
    """Whether the subject takes it."""
    signature = signature.called(way)
    case = replace(filled.case, way=way, differentiate=signature.differentiate)
    return _try(record, filled.of_call(case), signature)


def lay_out(record: Record, filled: FilledCase, signature: Signature, seed: int) -> None:
    """The same values in other memory: often all alike, as one `chunk` or one conversion leaves them."""
    random = Random(seed)
    shared = random.choice(("offset", "gapped", "channels_last_strict", None))

    def relaid(spec: TensorSpec) -> TensorSpec:
        fitting = [name for name in _RELAID if len(spec.shape) >= LAYOUTS[name]]
        return replace(spec, layout=shared if shared and shared in fitting else random.choice(fitting))

    case: Case = filled.case.map(relaid)
    _try(record, filled.of_call(case), signature)


def _try(record: Record, filled: FilledCase, signature: Signature) -> bool:
    """Whether the subject takes it. Only a failure counts as a case of its own."""
    seen = Examination(record.subject_for(filled.case), filled)
    verdict = seen.verdict(filled, "quick")
    if verdict.major:
        record.examine(filled, signature, first=seen.first)
    elif verdict.outcome != "unsupported":
        record.counts.tried(*filled.case.traits)
    return verdict.outcome != "unsupported"
