"""Which of the cases that agreed a run keeps, so that a later run can tell what has stopped working."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import FIRST, Case
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.examine.examination import Examination
from layerdiff.examine.unit_values import redrawn
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.reports.model.run import Passed
from layerdiff.targets.subject import Subject

MOST = 128  # cases of one function and dtype
VARIED = 32  # of those that were drawn. Past so many, only a new theme adds one.
LARGEST, LONGEST = 20_000, 600  # elements of a case, and characters of its id
# Steps away from a witness, by which its values are scaled. In each direction the first that passes is kept.
DIRECTIONS: tuple[tuple[float, ...], ...] = ((1 / 2, 1 / 4), (1 / 8, 1 / 64, 1 / 4096), (2, 8, 64), (-1,))

ByDtype = defaultdict[str, list[str]]


@dataclass
class PassedCases:
    """Of one subject and op."""

    drawn: ByDtype = field(default_factory=lambda: defaultdict(list))
    near: ByDtype = field(default_factory=lambda: defaultdict(list))  # beside a witness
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
        new = (theme and (dtype, theme) not in self._traits) or (
            len(self.drawn[dtype]) < VARIED and not traits <= self._traits
        )
        if new and (case := _keepable(filled)):
            self.drawn[dtype].append(case)
            self._traits |= {(dtype, theme), *traits}
            if fresh and subject.compiles:
                self._signatures.append(signature)

    def replayed(self, dtype: str, case: str, *, passed: bool) -> None:
        """One that passed in an earlier run."""
        (self.again if passed else self.lost)[dtype].append(case)

    def surround(self, subject: Subject, witness: FilledCase) -> None:
        """Find where a fault ends, since one that spreads from there looks like the known one."""
        if witness.op.links or witness.case.size > LARGEST:
            return
        steps: list[list[Case | None]] = [
            [_scaled(witness, factor) for factor in direction] for direction in DIRECTIONS
        ]
        steps.append([redrawn(witness, 1, 0)])
        for cases in steps:
            passing = (_passing(subject, witness.op, case) for case in cases if case)
            if kept := next(filter(None, passing), None):
                self.near[witness.op.dtype(witness.case)].append(kept)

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


def _keepable(filled: FilledCase) -> str:
    """Its id, or nothing."""
    if filled.op.links or filled.case.placement != FIRST or filled.case.size > LARGEST:
        return ""
    case = ids.encode(filled.case)
    return case if len(case) <= LONGEST else ""


def _passing(subject: Subject, op: Op, case: Case) -> str:
    if (filled := if_valid(op, case)) is None:
        return ""
    verdict = Examination(subject, filled).verdict(filled, "quick")
    return _keepable(filled) if verdict.outcome == "agreed" and not verdict.closeness else ""


def _scaled(filled: FilledCase, factor: float) -> Case | None:
    """With its first tensor scaled that may hold any value. None if it has no such tensor."""
    case = filled.case
    bound = {*filled.op.domains_in(case), *filled.op.constant}
    for name, spec in case.tensors.items():
        if spec.dtype in PRECISIONS and name not in bound and spec.recipe.kind not in ("integers", "binades"):
            arguments, sprinkle = (
                tuple(factor * x for x in own) for own in (spec.recipe.arguments, spec.recipe.sprinkle)
            )
            scaled = replace(spec, recipe=replace(spec.recipe, arguments=arguments, sprinkle=sprinkle))
            return replace(case, tensors={**case.tensors, name: scaled})
    return None
