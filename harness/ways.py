"""Make a call that has agreed again, in the other ways that programs make it. The right answer stays the same."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from .cases.case import CONTIGUOUS, FIRST, LAYOUTS, NO_GRAD, WAYS, Case, TensorSpec
from .cases.signature import Signature
from .examination import Examination
from .judge import Judge
from .ledger import Ledger

MILD = 200.0  # the largest input with which no slice of a vmap, and no change of the output, can overflow
# A layout that repeats rows has other values.
_RELAID = tuple(name for name in LAYOUTS if name not in (CONTIGUOUS, "broadcast"))


def suits(judge: Judge) -> bool:
    """Whether a failure in another way would be plain to read."""
    case, e = judge.case, judge.expectation
    plain = judge.uniform and not (case.derivative or case.compute or case.way) and case.placement == FIRST
    return plain and e.ordinary and bool((e.sizes <= MILD).all())


def possible(judge: Judge) -> Iterator[str]:
    op, case = judge.op, judge.case
    writes = any(name in case.tensors for name in op.writable(case.options))
    for way in WAYS:
        if way.startswith("vmap"):
            if not writes and not op.draws(case.options):
                yield way
        elif way == NO_GRAD or case.differentiate:
            yield way


def call_in(way: str, ledger: Ledger, judge: Judge, signature: Signature) -> None:
    signature = signature.called(way)
    _try(ledger, judge.of_call(replace(judge.case, way=way, differentiate=signature.differentiate)), signature)


def lay_out(ledger: Ledger, judge: Judge, signature: Signature, seed: int) -> None:
    """The same values in other memory: often all alike, as one `chunk` or one conversion leaves them."""
    random = Random(seed)
    shared = random.choice(("offset", "gapped", "channels_last_strict", None))

    def relaid(spec: TensorSpec) -> TensorSpec:
        fitting = [name for name in _RELAID if len(spec.shape) >= LAYOUTS[name]]
        return replace(spec, layout=shared if shared and shared in fitting else random.choice(fitting))

    case: Case = judge.case.map(relaid)
    _try(ledger, judge.of_call(case), signature)


def _try(ledger: Ledger, judge: Judge, signature: Signature) -> None:
    """Only a failure counts as a case of its own."""
    seen = Examination(ledger.subject, judge)
    verdict = seen.verdict(judge, "quick")
    if any(mismatch.major for mismatch in verdict.mismatches):
        ledger.examine(judge, signature, first=seen.first)
    elif verdict.outcome != "unsupported":
        ledger.varied.update(judge.case.traits)
