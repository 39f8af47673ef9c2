"""How long an axis must be for a fault to show."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import numpy as np

from layerdiff.cases.generate.smaller import READABLE
from layerdiff.cases.model.case import TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.cases.model.recipes import Recipe
from layerdiff.examine.unit_values import redrawn
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import LARGE
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.trigger import Condition

from . import edits
from .structure import Needs

LONG, SHORT = 6, 2  # an axis that shrinking has left so long may matter, and is first tried at that length
LARGE_VALUE = 4000.0  # its square overflows in float16, and a sum of a few does not
RESERVE = 30_000  # of the prober's work. Without its length, the trigger of a long case would cover all short ones.
ELEMENTWISE = ("activation", "optimizer")  # families whose outputs are no sums
STEPS, DEAR_STEPS = 10, 3  # of a bisection, and of one whose every step is a compilation


def with_equal_values(needs: Needs) -> None:
    """A sum goes wrong soonest if its terms are equal, and all go to one place."""
    for name, spec in reversed(edits.named(needs.case).items()):
        if spec.size > READABLE and (spec.recipe.kind != "pick" or len(spec.recipe.arguments) > 1):
            value = 1.0 if spec.dtype in PRECISIONS else float(spec.values().flat[0])
            needs.adopts(edits.with_specs(needs.case, {name: replace(spec, recipe=Recipe("pick", (value,)))}))


def trimmed(needs: Needs) -> list[int]:
    """Shortens each long axis that it can. Returns the lengths of the others, the longest first."""
    lengths = {length for spec in needs.case.tensors.values() for length in spec.shape if length >= LONG}
    return [
        n for n in sorted(lengths, reverse=True) if not needs.adopts(edits.shortened(needs.op, needs.case, n, SHORT))
    ]


def of_sizes(needs: Needs) -> None:
    needs.prober.reserve(RESERVE)
    if needed := trimmed(needs):
        _bisect(needs, needed[0], alone=len(needed) == 1)


def is_long_sum(needs: Needs) -> bool | None:
    """Whether the number of terms does the harm, or their size. None if it needs no length, or nothing can be told.

    The short cases do not have the witness's values, so that each witness of an op gets the same answer.
    """
    op, prober = needs.op, needs.prober
    if not needs.case.precision.narrow or max(spec.size for spec in needs.case.specs) < LONG:
        return None
    if op.family in ELEMENTWISE and prober.mismatch.stage == "forward":
        return None  # the length then only decides which kernel runs
    plainer = (functools.reduce(edits.without, names, needs.case) for names in ((), _optional(needs)))
    short = next(filter(None, (edits.capped(op, case, SHORT) for case in plainer)), None)
    if short is None or not prober.affords(short.case) or prober.shows(short):
        return None
    plain = redrawn(short, 1, 0)
    bound = {*op.domains_in(plain), *op.constant}
    free = [name for name, spec in plain.tensors.items() if spec.dtype in PRECISIONS and name not in bound]
    # Each tensor gets another sign, or a difference of two would stay small.
    large = {name: _enlarged(plain.tensors[name], (-1) ** n) for n, name in enumerate(free)}
    return not any(prober.spoils(edits.with_specs(plain, dict(list(large.items())[:n]))) for n in {1, len(large)})


def _optional(needs: Needs) -> list[str]:
    return [name for name in needs.case.options if needs.op.definition.options.get(name, REQUIRED) is not REQUIRED]


def _enlarged(spec: TensorSpec, sign: int) -> TensorSpec:
    return edits.holding(spec, sign * LARGE_VALUE * np.linspace(1, 0.5, spec.size).reshape(spec.shape))


def _bisect(needs: Needs, length: int, *, alone: bool) -> None:
    prober, case = needs.prober, needs.case

    @functools.cache
    def at(other: int) -> FilledCase | None:
        return edits.shortened(needs.op, case, length, other)

    low, high, passed = SHORT, length, prober.shows(at(SHORT)) is False
    for _ in range(DEAR_STEPS if prober.subject.compiles and not prober.subject.by_types else STEPS):
        middle = max(round(math.sqrt(low * high)), high // 3, low + 1)
        if middle >= high or high < 1.02 * low:
            break
        shown = prober.shows(at(middle))
        low, high, passed = (low, middle, passed) if shown else (middle, high, passed or shown is False)
    least = high if high < 1.2 * low else round(math.sqrt(low * high))
    name, spec = next((name, spec) for name, spec in case.tensors.items() if length in spec.shape)
    if not passed and spec.size > LARGE and high == length:  # nothing says that a smaller one fails
        needs.add(Condition(f"elements of {name}", least=spec.size), proven=False)
    if not passed or (edge := at(least) or at(high)) is None:
        return
    axis, required = spec.shape.index(length), (k for k, v in needs.op.definition.options.items() if v is REQUIRED)
    if window := next((key for key in required if (at(SHORT) or edge).case.options[key] != case.options[key]), None):
        fact = f"elements of {window}"
    elif name in needs.op.definition.indices and _needs_repeats(needs, name):
        fact = f"repeats of {name}"
    elif not alone or _on_another_axis(needs, name, axis):
        fact = f"elements of {name}"
    else:  # a batch and channels are counted from the front, and all other axes from the back
        fact = f"axis {axis if axis < min(2, len(spec.shape) - 1) else axis - len(spec.shape)} of {name}"
    if (numbers := prober.facts(edge.case)[fact].numbers).size:
        needs.add(Condition(fact, least=float(numbers.max())))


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
