"""Which tensors' values a fault depends on, and what they must hold. None of these probes costs a compilation."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from layerdiff.cases.declare.catalogue import ORDINARY
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.examine.unit_values import FEW_ELEMENTS, redrawn
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.trigger import Condition

from . import edits
from .facts import A_MASK, OF_VALUES, specials
from .masks import of_masks
from .structure import Needs

LADDER = (2, 8, 64, 4096, 2**24, 2**60)  # factors, by which a search for the end of a fault goes out
STEPS = 8  # by which it then closes in
MOST = 2  # tensors that are looked into


def of_values(needs: Needs) -> tuple[list[str], bool]:
    """Returns the tensors whose values matter, and whether plain values show the fault at least half of the time."""
    prober, filled = needs.prober, FilledCase(needs.op, needs.case)
    if masked := of_masks(needs):
        return masked, False
    seeds = range(2 if needs.case.size > FEW_ELEMENTS else 4)
    plain = [edits.named(redrawn(filled, (-1) ** seed, seed)) for seed in seeds]
    shown = [bool(prober.shows(edits.with_specs(needs.case, specs))) for specs in plain]
    if all(shown):
        if needs.op.family == "activation" and not filled.integer:  # plain values reach only one of its branches
            _Tensor(needs, next(iter(needs.case.tensors))).look_into()
        return [fact.partition(" of ")[2] for fact in needs.conditions if fact.startswith(OF_VALUES)], True
    mattering = []
    for name, spec in reversed(edits.named(needs.case).items()):
        others = [edits.with_specs(needs.case, {name: specs[name]}) for specs in plain[:3]]
        if spec.dtype in PRECISIONS and spec.size and not (others[0] != needs.case and all(map(prober.shows, others))):
            mattering.append(name)
    for name in [name for name in reversed(mattering) if name in needs.case.tensors][:MOST]:
        _Tensor(needs, name).look_into()
    return mattering, 2 * sum(shown) >= len(shown)


class _Tensor:
    def __init__(self, needs: Needs, name: str) -> None:
        self.needs, self.name, self.spec = needs, name, needs.case.tensors[name]
        self.x = self.spec.values().astype(float)
        self.special = specials(needs.case, name, self.x)
        self.usual = np.isfinite(self.x) & ~self.special[A_MASK]
        self.largest = float(np.abs(self.x[self.usual]).max(initial=0))

    def case(self, values: Values) -> Case:
        return edits.with_specs(self.needs.case, {self.name: edits.holding(self.spec, values)})

    def changed(self, values: Values) -> Case:
        """Masks and the like stay."""
        return self.case(np.where(self.usual, values, self.x))

    def look_into(self) -> None:
        needs, shows = self.needs, self.needs.prober.shows
        ramp = np.linspace(0.4, 0.9, self.x.size).reshape(self.x.shape)
        for word, where in self.special.items():
            if where.any() and shows(self.case(np.where(where, ramp * (self.largest or 1), self.x))) is False:
                needs.add(Condition(f"values of {self.name}", (word,)))
                return
        if self.largest and not self.needs_closeness():
            self.magnitude()

    def needs_closeness(self) -> bool:
        """Whether the fault ends once the elements are moved apart, in their order."""
        if self.usual.sum() < 2 or (self.spec.size > FEW_ELEMENTS and self.spec.recipe.kind == "pick"):
            return False  # so many are equal only because they were made so
        order = np.argsort(np.argsort(np.abs(self.x), axis=None)).reshape(self.x.shape) / (self.x.size - 1)

        def apart(by: float) -> Case:
            return self.changed(self.x * (1 - by * (1 - order)))

        kind = "gap" if self.needs.op.ties else "spread"
        fact, prober = f"{kind} of {self.name}", self.needs.prober
        if prober.facts(self.needs.case)[fact].numbers[0] > 0.25 or prober.shows(apart(0.5)) is not False:
            return False
        # A fault that ends when all values are halved may only have ended because some were.
        if prober.shows(self.changed(self.x / 2)) is False and prober.shows(self.changed(self.x * (1 + order))):
            return False
        by = self.edge(apart, PRECISIONS[self.spec.dtype].eps / 4, 0.5)
        cases = (self.needs.case, *([apart(by)] if prober.shows(apart(by)) else []))
        self.needs.add(Condition(fact, most=_rounded(max(prober.facts(one)[fact].numbers[0] for one in cases), 1)))
        return True

    def magnitude(self) -> None:
        culprit, prober = self.culprit(), self.needs.prober

        def scaled(factor: float) -> Case:
            return self.changed(self.x * factor)

        def end(factors: list[float]) -> float | None:
            inside = 1.0
            for factor in factors:
                if (shown := prober.shows(scaled(factor))) is False:
                    factor = self.edge(scaled, inside, factor)
                    return abs(float(scaled(factor).tensors[self.name].values().flat[culprit]))
                inside = factor if shown else inside
            return None

        tiny, top = PRECISIONS[self.spec.dtype].tiny, 0.99 * ORDINARY / self.largest
        least = end([1 / factor for factor in LADDER if self.largest / factor > tiny])
        most = end([*(factor for factor in LADDER if factor < top), top] if top > 1 else [])
        least, most = least and _rounded(least, -1), most and _rounded(most, 1)
        if prober.shows(scaled(-1)) is not False:
            if least or most:
                self.needs.add(Condition(f"sizes of {self.name}", least=least, most=most))
        elif self.x.flat[culprit] > 0:
            self.needs.add(Condition(f"values of {self.name}", least=least or 0, most=most))
        else:
            self.needs.add(Condition(f"values of {self.name}", least=most and -most, most=-(least or 0) or 0))

    def culprit(self) -> int:
        """The element that is wrong, if the op treats each alone, or else the largest."""
        index, sizes = self.needs.prober.mismatch.index, np.where(self.usual, np.abs(self.x), 0)
        unchanged = self.spec == self.needs.prober.trials[0].case.tensors.get(self.name)
        alone = self.needs.op.family == "activation" and unchanged and 0 < len(index) == self.x.ndim
        known = alone and np.less(index, self.x.shape).all() and sizes[index]
        return int(np.ravel_multi_index(index, self.x.shape) if known else np.argmax(sizes))

    def edge(self, at: Callable[[float], Case], inside: float, outside: float) -> float:
        """The last point at which the fault still shows, going from inside to outside."""
        for _ in range(STEPS):
            middle = math.sqrt(inside * outside)
            inside, outside = (middle, outside) if self.needs.prober.shows(at(middle)) else (inside, middle)
        return inside


def _rounded(value: float, direction: int) -> float:
    """To three digits, upwards or downwards."""
    if not value or (near := float(f"{value:.3g}")) * direction >= value * direction:
        return float(value and near)
    return float(f"{near + direction * 10 ** (math.floor(math.log10(value)) - 2):.3g}")
