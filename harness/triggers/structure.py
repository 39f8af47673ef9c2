"""What a fault needs of a call: its dtypes, layouts, options, tensors and gradients. Each is taken away in turn."""

from __future__ import annotations

from dataclasses import replace

from layerdiff.cases.model.case import CONTIGUOUS, FIRST, LAYOUTS, Case
from layerdiff.cases.model.dtypes import FLOATS, INTEGER, PRECISIONS, SINGLE
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.trigger import DTYPE, PRECISION, Condition

from . import edits
from .facts import GIVEN, MIXED_DTYPES, MIXED_PRECISION, SET, UNWANTED, WANTED, beside
from .prober import Prober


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

    def adopts(self, other: Case | None) -> bool:
        if other and self.prober.shows(other):
            self.case = other
        return self.case is other

    def take_away(self, other: Case | None, fact: str, *words: str) -> bool:
        """Whether the fault needs what the other case lacks. What makes no valid case is no condition."""
        if other is None or self.adopts(other):
            return False
        if (shown := self.prober.shows(other)) is False or not self.prober.affords(other):
            self.add(Condition(fact, words), proven=shown is False)
        return fact in self.conditions


def of_dtypes(needs: Needs) -> None:
    if (case := needs.case).placement != FIRST:
        needs.take_away(replace(case, placement=FIRST), "placement", case.placement)
    if (case := needs.case).compute and needs.take_away(replace(case, compute=""), PRECISION, MIXED_PRECISION):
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
            needs.take_away(edits.with_specs(needs.case, {name: edits.relaid(spec)}), f"layout of {name}", spec.layout)


def of_arguments(needs: Needs) -> None:
    op = needs.op
    for name, value in needs.case.options.items():
        if op.definition.options.get(name, REQUIRED) is not REQUIRED:
            word = repr(value) if isinstance(value, str | bool) else SET
            needs.take_away(edits.fitted(op, edits.without(needs.case, name)), f"option {name}", word)
    for name in list(needs.case.tensors):
        if not op.definition.tensors[name]:
            needs.take_away(edits.fitted(op, edits.without(needs.case, name)), f"tensor {name}", GIVEN)


def of_gradients(needs: Needs) -> None:
    """A framework picks its kernel by which gradients are wanted, and also by which are not."""
    op, case, item = needs.op, needs.case, needs.prober.mismatch.item
    possible = [name for name, spec in case.tensors.items() if spec.dtype in PRECISIONS and name not in op.constant]

    def wanting(*names: str) -> Case | None:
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


def in_other_layouts(needs: Needs) -> None:
    """Those that fail too will widen the condition."""
    for name, spec in edits.named(needs.case).items():
        if f"layout of {name}" in needs.proven:
            for layout in (layout for layout, rank in LAYOUTS.items() if len(spec.shape) >= rank):
                needs.prober.shows(edits.with_specs(needs.case, {name: edits.relaid(spec, layout)}))
