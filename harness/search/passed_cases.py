"""Which of the cases that agreed a run keeps, so that a later run can tell what has stopped working."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import Case
from layerdiff.explain.triggering import keepable
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.finding import Witness
from layerdiff.reports.model.run import Passed
from layerdiff.targets.subject import Subject

MOST = 128  # cases of one function and dtype
VARIED = 32  # of those that were drawn. Past so many, only a new theme adds one.

ByDtype = defaultdict[str, list[str]]


@dataclass
class PassedCases:
    """Of one subject and op."""

    drawn: ByDtype = field(default_factory=lambda: defaultdict(list))
    near: ByDtype = field(default_factory=lambda: defaultdict(list))  # the guards of witnesses
    again: ByDtype = field(default_factory=lambda: defaultdict(list))  # of an earlier run's, those that still pass
    lost: ByDtype = field(default_factory=lambda: defaultdict(list))  # and those that do not
    _traits: set[Hashable] = field(default_factory=set)
    _signatures: list[Signature] = field(default_factory=list)

    def offer(self, subject: Subject, filled: FilledCase, signature: Signature, theme: str) -> None:
        """Keep a case that has agreed with ease, if it has something that no kept one has.

        One that came near its bound might cross it on another processor.
        """
        if filled.op.outline:  # no later run has the user's example
            return
        dtype, fresh = filled.op.dtype(filled.case), all(signature is not kept for kept in self._signatures)
        if fresh and subject.compiles and len(self._signatures) >= (1 if subject.slow else 2):
            return  # its replay would cost a compilation
        traits = {(dtype, trait) for trait in _traits(filled.case, signature)}
        # Without its optional tensors an op often has a kernel of its own, which must also meet each kind of values.
        themed = dtype, theme, all(filled.op.definition.tensors.get(name, True) for name in filled.case.tensors)
        new = (theme and themed not in self._traits) or (len(self.drawn[dtype]) < VARIED and not traits <= self._traits)
        if new and not filled.op.links and (case := keepable(filled.case)):
            self.drawn[dtype].append(case)
            self._traits |= {themed, *traits}
            if fresh and subject.compiles:
                self._signatures.append(signature)

    def replayed(self, dtype: str, case: str, *, passed: bool) -> None:
        """One that passed in an earlier run."""
        (self.again if passed else self.lost)[dtype].append(case)

    def guard(self, op: Op, witness: Witness) -> None:
        """A fault that spreads from its trigger looks like the known one, but breaks these."""
        for case in witness.guards:
            self.near[op.dtype(ids.decode(case))].append(case)

    def stored(self, subject: Subject, op: str) -> Iterator[Passed]:
        """Earlier cases are handed on in place of drawn ones, or their number would grow with every night."""
        for dtype in sorted({*self.drawn, *self.near, *self.again, *self.lost}):
            again, drawn, lost = self.again[dtype], self.drawn[dtype], tuple(dict.fromkeys(self.lost[dtype]))
            cases = tuple(dict.fromkeys([*self.near[dtype], *again, *(drawn if len(drawn) > len(again) else ())]))
            if cases or lost:
                yield Passed(subject.target.name, subject.api, op, dtype, cases[:MOST], lost, len(again))


def _traits(case: Case, signature: Signature) -> Iterator[Hashable]:
    """What a framework chooses a kernel by."""
    yield from ((name, value if isinstance(value, str | bool) else None) for name, value in case.options.items())
    yield from (("tensor", name) for name in case.tensors)
    yield from (("call", trait) for trait in (*case.traits, case.derivative, case.compute))
    yield "regime", signature.request.regime
    yield "rank", len(signature.slots[0].shape)
    yield "gradient", bool(case.differentiate)
