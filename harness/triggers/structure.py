"""What a fault needs of a call: its dtypes, layouts, options, tensors and gradients. Each is taken away in turn."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from layerdiff.cases.generate.signature import BY_ELEMENTS
from layerdiff.cases.model.case import CONTIGUOUS, FIRST, LAYOUTS, SECOND_ORDER, Case
from layerdiff.cases.model.dtypes import FLOATS, INTEGER, PRECISIONS, SINGLE
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.trigger import DTYPE, PRECISION, Condition

from . import edits
from .facts import GIVEN, MIXED_DTYPES, MIXED_PRECISION, SET, UNEQUAL, UNWANTED, WANTED, beside, layouts, numbers_in
from .prober import Prober, case_of


class Needs:
    """`case` still shows the fault, and has lost what it did not need. A condition that was not `proven` could
    not be tried without, and stands so that the trigger covers too little and not too much."""

    def __init__(self, prober: Prober, case: Case) -> None:
        self.prober, self.op, self.case = prober, prober.op, case
        self.conditions: dict[str, Condition] = {}
        self.proven: set[str] = set()

    def add(self, condition: Condition, *, proven: bool = True) -> None:
        self.conditions[condition.fact] = condition
        self.proven |= {condition.fact} if proven else set()

    def drop(self, fact: str) -> None:
        del self.conditions[fact]
        self.proven.discard(fact)

    def adopts(self, other: Case | FilledCase | None) -> bool:
        """Whether the other case shows the fault, and so has taken the place of this one."""
        if other is None or not self.prober.shows(other):
            return False
        self.case = case_of(other)
        return True

    def take_away(self, other: Case | FilledCase | None, fact: str, *words: str) -> bool:
        """Whether the fault needs what the other case lacks. What makes no valid case is no condition."""
        if other is None or self.adopts(other):
            return False
        if (shown := self.prober.shows(other)) is False or not self.prober.affords(case_of(other)):
            self.add(Condition(fact, words), proven=shown is False)
        return fact in self.conditions


def of_dtypes(needs: Needs) -> None:
    if (case := needs.case).placement != FIRST:
        needs.take_away(replace(case, placement=FIRST), "placement", case.placement)
    if (case := needs.case).compute and needs.take_away(replace(case, compute=""), PRECISION, MIXED_PRECISION):
        other = next(name for name in FLOATS if PRECISIONS[name].narrow and name != case.compute)
        if needs.prober.shows(replace(case.cast(case.compute, other), compute=other)) is False:
            needs.add(Condition(PRECISION, (f"{MIXED_PRECISION} in {case.compute}",)), proven=False)
        return
    case, dtype = needs.case, needs.op.dtype(needs.case)
    if dtype == INTEGER and not needs.op.discrete:
        needs.take_away(case.cast(INTEGER, SINGLE.name), DTYPE, INTEGER)
    elif len(case.given_floats) > 1:
        uniform = case.map(lambda spec: replace(spec, dtype=dtype) if spec.dtype in PRECISIONS else spec)
        if needs.take_away(uniform, PRECISION, MIXED_DTYPES):
            _of_parameters(needs, dtype)


def _of_parameters(needs: Needs, dtype: str) -> None:
    """Which tensor must be of another dtype, and whether a wider or a narrower one."""
    case, shows = needs.case, needs.prober.shows
    others = {name: spec for name, spec in case.tensors.items() if spec.dtype in PRECISIONS and spec.dtype != dtype}
    for name, spec in others.items():
        if len(others) == 1 or shows(edits.with_specs(case, {name: replace(spec, dtype=dtype)})) is False:
            side = beside(spec.dtype, dtype)
            opposite = next((other for other in FLOATS if other != dtype and beside(other, dtype) != side), None)
            if not (
                opposite and shows(edits.with_specs(case, {k: replace(x, dtype=opposite) for k, x in others.items()}))
            ):
                needs.add(Condition(f"dtype of {name}", (side,)), proven=False)
            return


def of_layouts(needs: Needs) -> None:
    if needs.adopts(needs.case.map(edits.relaid)):
        return
    for name, spec in edits.named(needs.case).items():
        if spec.layout != CONTIGUOUS:
            plain = edits.with_specs(needs.case, {name: edits.relaid(spec)})
            needs.take_away(plain, f"layout of {name}", layouts(spec)[0])


def of_arguments(needs: Needs) -> None:
    op = needs.op
    for name, value in needs.case.options.items():
        if op.definition.options.get(name, REQUIRED) is not REQUIRED:
            word = repr(value) if isinstance(value, str | bool) else SET
            lacking = edits.fitted(op, edits.without(needs.case, name))
            if not _stands(lacking):  # as when only padding lets a window fit
                pairs = ((one, edits.fitted(op, edits.without(one.case, name))) for one in edits.grown(op, needs.case))
                roomy, other = next((pair for pair in pairs if _stands(pair[1])), (None, None))
                lacking = other if needs.adopts(roomy) else lacking
            needs.take_away(lacking, f"option {name}", word)
        if name in needs.case.options:
            _of_numbers(needs, name, value)
    for name in list(needs.case.tensors):
        if not op.definition.tensors[name]:
            rest = edits.without(needs.case, name)
            if rest.differentiate == (name,):  # then the first tensor's gradient must show whether the fault stays
                rest = replace(rest, differentiate=tuple(rest.tensors)[:1])
            needs.take_away(edits.fitted(op, rest), f"tensor {name}", GIVEN)


def _stands(filled: FilledCase | None) -> bool:
    """Whether it is valid, and has an output to judge."""
    return filled is not None and all(want.size for want in filled.expectation.want.values())


def _of_numbers(needs: Needs, name: str, value: Any) -> None:
    """Whether an option must be negative, or differ between the axes."""

    def passes_with(change: Callable[[float], float]) -> bool:
        def changed(part: Any) -> Any:
            return type(part)(map(changed, part)) if isinstance(part, tuple | list) else part and change(part)

        other = replace(needs.case, options={**needs.case.options, name: changed(value)})
        return needs.prober.shows(edits.fitted(needs.op, other)) is False

    numbers, fact = numbers_in(value), f"option {name}"
    if min(numbers, default=0) < 0 and passes_with(abs):
        needs.add(Condition(fact, most=-1 if type(numbers[0]) is int else 0), proven=False)
    elif len(set(numbers)) > 1 and min(numbers) > 0 and passes_with(lambda _: max(numbers)):
        needs.add(Condition(fact, (UNEQUAL,)), proven=False)


def of_gradients(needs: Needs) -> None:
    """A framework picks its kernel by which gradients are wanted, and also by which are not."""
    op, case, item = needs.op, needs.case, needs.prober.mismatch.item
    possible = [name for name, spec in case.tensors.items() if spec.dtype in PRECISIONS and name not in op.constant]

    def wanting(*names: str) -> FilledCase | None:
        return edits.fitted(op, replace(case, differentiate=tuple(name for name in possible if name in names)))

    if not case.differentiate or len(possible) < 2 or needs.prober.mismatch.stage == "forward":
        return
    shows, unwanted = needs.prober.shows, [name for name in possible if name not in case.differentiate]
    if unwanted and shows(wanting(*possible)) is False:
        for name in (name for name in unwanted if shows(wanting(*case.differentiate, name)) is False):
            needs.add(Condition(f"gradient of {name}", (UNWANTED,)))
            possible = [other for other in possible if other != name]
    for name in [item] if item in case.differentiate else case.differentiate:
        others = [other for other in possible if other != name]
        if others and shows(wanting(*others)) is False:
            needs.add(Condition(f"gradient of {name}", (WANTED,)))


def of_shapes(needs: Needs) -> None:
    """An exception often comes from two lengths that the api takes to be equal."""
    for (one, a), (other, b) in itertools.combinations(needs.case.tensors.items(), 2):
        for axis in range(-len(a.shape), 0) if len(a.shape) == len(b.shape) else ():
            shape, like = list(b.shape), needs.case.tensors[other].shape
            shape[axis] = a.shape[axis]
            alike = {
                k: edits.reshaped(x, tuple(shape))
                for k, x in needs.case.tensors.items()
                if x.shape == like and k != one
            }
            if (
                tuple(shape) != like
                and needs.prober.shows(edits.fitted(needs.op, edits.with_specs(needs.case, alike))) is False
            ):
                needs.add(Condition(f"shapes of {one} and {other}", (f"axis {axis}",)), proven=False)
                return


def in_other_ways(needs: Needs) -> None:
    """Other kinds of second derivative and of layout. Those that fail too widen their condition."""
    if needs.case.derivative in SECOND_ORDER:
        few = sum(needs.case.tensors[name].size for name in needs.case.differentiate) <= BY_ELEMENTS
        kinds = SECOND_ORDER if few else SECOND_ORDER[:-1]
        right = {kind for kind in kinds if needs.prober.shows(replace(needs.case, derivative=kind)) is False}
        if right:
            needs.add(Condition("derivative", tuple(kind for kind in SECOND_ORDER if kind not in right)), proven=False)
    for name, spec in edits.named(needs.case).items():
        if f"layout of {name}" in needs.proven:
            for layout in (layout for layout, rank in LAYOUTS.items() if len(spec.shape) >= rank):
                needs.prober.shows(edits.with_specs(needs.case, {name: edits.relaid(spec, layout)}))
