"""Make a call that has agreed again, in the other ways that programs make it. The right answer stays the same."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model.case import CONTIGUOUS, FIRST, LAYOUTS, NO_GRAD, WAYS, Case, TensorSpec
from layerdiff.examine.examination import Examination
from layerdiff.judge.filled_case import FilledCase

from .record import Record

MILD = 200.0  # the largest input with which no slice of a vmap, and no change of the output, can overflow
# A layout that repeats rows has other values.
_RELAID = tuple(name for name in LAYOUTS if name not in (CONTIGUOUS, "broadcast"))


def suits(filled: FilledCase) -> bool:
    """Whether a failure in another way would be plain to read."""
    case, e = filled.case, filled.expectation
    plain = filled.uniform and not (case.derivative or case.compute or case.way) and case.placement == FIRST
    return plain and e.ordinary and bool((e.inputs.sizes <= MILD).all())


def possible(filled: FilledCase) -> Iterator[str]:
    op, case = filled.op, filled.case
    writes = any(name in case.tensors for name in op.writable(case.options))
    for way in WAYS:
        if way.startswith("vmap"):
            if not writes and not op.draws(case.options):
                yield way
        elif way == NO_GRAD or case.differentiate:
            yield way


def call_in(way: str, record: Record, filled: FilledCase, signature: Signature) -> None:
    signature = signature.called(way)
    _try(record, filled.of_call(replace(filled.case, way=way, differentiate=signature.differentiate)), signature)


def lay_out(record: Record, filled: FilledCase, signature: Signature, seed: int) -> None:
    """The same values in other memory: often all alike, as one `chunk` or one conversion leaves them."""
    random = Random(seed)
    shared = random.choice(("offset", "gapped", "channels_last_strict", None))

    def relaid(spec: TensorSpec) -> TensorSpec:
        fitting = [name for name in _RELAID if len(spec.shape) >= LAYOUTS[name]]
        return replace(spec, layout=shared if shared and shared in fitting else random.choice(fitting))

    case: Case = filled.case.map(relaid)
    _try(record, filled.of_call(case), signature)


def _try(record: Record, filled: FilledCase, signature: Signature) -> None:
    """Only a failure counts as a case of its own."""
    seen = Examination(record.subject, filled)
    verdict = seen.verdict(filled, "quick")
    if verdict.major:
        record.examine(filled, signature, first=seen.first)
    elif verdict.outcome != "unsupported":
        record.counts.tried(*filled.case.traits)
