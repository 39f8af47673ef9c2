"""How long an axis must be for a fault to show."""

from __future__ import annotations

import math
from dataclasses import replace

from layerdiff.cases.generate.smaller import READABLE
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.cases.model.recipes import Recipe
from layerdiff.reports.model.trigger import Condition

from . import edits
from .structure import Needs

LONG, SHORT = 6, 2  # an axis that shrinking has left so long may matter, and is first tried at that length
STEPS, DEAR_STEPS = 10, 3  # of a bisection, and of one whose every step is a compilation


def with_equal_values(needs: Needs) -> None:
    """A sum goes wrong soonest if its terms are equal, and all go to one place."""
    for name, spec in reversed(edits.named(needs.case).items()):
        if spec.size > READABLE and (spec.recipe.kind != "pick" or len(spec.recipe.arguments) > 1):
            value = 1.0 if spec.dtype in PRECISIONS else float(spec.values().flat[0])
            needs.adopts(edits.with_specs(needs.case, {name: replace(spec, recipe=Recipe("pick", (value,)))}))


def of_sizes(needs: Needs) -> list[Case]:
    """Returns the short cases that came out right."""
    lengths = {length for spec in needs.case.tensors.values() for length in spec.shape if length >= LONG}
    short, needed = [], []
    for length in sorted(lengths, reverse=True):
        cut = edits.fitted(needs.op, edits.resized(needs.case, length, SHORT))
        if not needs.adopts(cut):
            needed.append(length)
            short += [cut] if cut and needs.prober.shows(cut) is False else []
    for length in needed[:2]:
        _bisect(needs, length, alone=len(needed) == 1)
    return short


def _bisect(needs: Needs, length: int, *, alone: bool) -> None:
    prober, case = needs.prober, needs.case

    def at(other: int) -> Case | None:
        return edits.fitted(needs.op, edits.resized(case, length, other))

    low, high, passed = SHORT, length, prober.shows(at(SHORT)) is False
    for _ in range(DEAR_STEPS if prober.subject.compiles and not prober.subject.by_types else STEPS):
        middle = max(round(math.sqrt(low * high)), high // 3, low + 1)
        if middle >= high or high < 1.02 * low:
            break
        shown = prober.shows(at(middle))
        low, high, passed = (low, middle, passed) if shown else (middle, high, passed or shown is False)
    if not passed:
        return
    least = high if high < 1.2 * low else round(math.sqrt(low * high))
    name, spec = next((name, spec) for name, spec in case.tensors.items() if length in spec.shape)
    axis = spec.shape.index(length)
    if name in needs.op.definition.indices and _needs_repeats(needs, name):
        needs.add(Condition(f"repeats of {name}", least=spec.size // length * least))
    elif not alone or _on_another_axis(needs, name, axis):
        needs.add(Condition(f"elements of {name}", least=spec.size // length * least))
    else:  # a batch and channels are counted from the front, and all other axes from the back
        front = axis < min(2, len(spec.shape) - 1)
        needs.add(Condition(f"axis {axis if front else axis - len(spec.shape)} of {name}", least=least))
    for option in case.options:
        if length in prober.facts(case)[f"option {option}"].numbers:
            needs.add(Condition(f"option {option}", least=least), proven=f"option {option}" in needs.proven)


def _needs_repeats(needs: Needs, name: str) -> bool:
    """Whether the fault ends when the indices are spread over a longer table."""
    case, indices = needs.case, needs.case.tensors[name]
    spread = {name: replace(indices, recipe=Recipe("integers", (0, indices.size - 1)))}
    for other, table in case.tensors.items():
        if other != name and table.shape and indices.size not in table.shape:
            longer = {other: edits.reshaped(table, (indices.size, *table.shape[1:]))}
            return needs.prober.shows(edits.fitted(needs.op, edits.with_specs(case, spread | longer))) is False
    return False


def _on_another_axis(needs: Needs, name: str, axis: int) -> bool:
    """Whether the fault stays when the length moves to the far end of the tensor."""
    spec = needs.case.tensors[name]
    shape, other = list(spec.shape), 0 if axis else len(spec.shape) - 1
    shape[axis], shape[other] = shape[other], shape[axis]
    same = {key: edits.reshaped(x, tuple(shape)) for key, x in needs.case.tensors.items() if x.shape == spec.shape}
    return other == axis or bool(needs.prober.shows(edits.fitted(needs.op, edits.with_specs(needs.case, same))))
