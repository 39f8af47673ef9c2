"""An op whose cases are variations of an example: in values, dtype and layout, and in shape where it is free."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from layerdiff.cases.declare.catalogue import Domains, Op, Options, Shapes
from layerdiff.cases.declare.domains import Domain
from layerdiff.cases.declare.draw import Discard, Draw, Role, Shape, Slot
from layerdiff.cases.generate.model_sizes import GIVEN
from layerdiff.cases.generate.signature import Signature
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import PRECISIONS, SINGLE
from layerdiff.cases.model.recipes import Recipe
from layerdiff.numerics.masks import finite

from . import values
from .axes import CASE_WORK, FreeAxis, Lengths, free_axes, resized, rounded_up
from .example import Example
from .limits import require_room

LENGTHS = "lengths"  # the choice that holds those of the free axes
MODEL_WORK = 40_000_000  # elements that the reference may compute in a case of a model's size
_MASK = np.float32(values.HIDING * 1e4)  # a Python float would be cast to float16, which it overflows
_LONG = 256  # the length of an axis from which the reference's memory is foreseen
_TOO_LARGE = "the case is too large"


class Outline(NamedTuple):
    """What the reference makes of some shapes and dtypes."""

    cotangents: tuple[Shape | None, ...]
    work: int
    peak: int  # the elements of its largest array


# From the tensors, their dtypes and domains, the options, and which are differentiated. Raises Discard.
Outliner = Callable[[Sequence[Slot], Mapping[str, str], Domains, Options, tuple[str, ...]], Outline]


class Variation:
    def __init__(
        self, base: Op, example: Example, outliner: Outliner, ranges: Mapping[str, Domain], options: Options
    ) -> None:
        self.options = options
        self.base, self.example, self.outliner, tensors = base, example, outliner, example.tensors
        kept = (name for name, given in tensors.items() if values.keeps_its_values(given))
        self.shown = tuple(name for name in kept if name not in ranges)
        floats = {name: given for name, given in tensors.items() if given.spec.dtype in PRECISIONS}
        varied = {name: given for name, given in floats.items() if name not in self.shown}
        self.leader = next(iter(varied or floats), "")
        self.dtype = floats[self.leader].spec.dtype if floats else SINGLE.name
        self.stated = dict(ranges)
        self.inferred = {name: domain for name, given in varied.items() if (domain := values.distribution(given))}
        self._shown = functools.lru_cache(4 * len(tensors))(
            lambda name, shape, lengths: values.shown(tensors[name], shape, dict(lengths))
        )
        self._peaks: dict[tuple[Shape, ...], int] = {}
        self.axes: list[FreeAxis] = []
        self.least_work = self.given_work = 0  # of the reference, at the least size and at the example's
        masked, largest = [], base.ordinary
        for name, given in varied.items():
            own = given.spec.values()
            if own.size and own.min() <= _MASK:
                masked.append(name)
                own = np.where(own <= _MASK, 0, own)
            largest = max(largest, float(np.abs(finite(own)).max(initial=0)))
        self.op = replace(
            base,
            declaration=self._declare,
            outline=self._outline,
            peak=self._peak,
            domains=self._domains,
            shown=self.shown,
            constant=(*base.constant, *self.shown),
            logits=(*base.logits, *masked),
            ordinary=largest,  # what the user has is ordinary to them
        )

    def explore(self, limits: tuple[int, int]) -> None:
        self.axes = free_axes(self.example, self._work, limits)
        self.least_work = self._work(self.least) or 0
        require_room(self._foreseen_peak(), "a step of the reference with")

    @property
    def least(self) -> Lengths:
        return {axis.given: axis.least for axis in self.axes}

    @property
    def differentiable(self) -> list[str]:
        return [name for name, given in self.example.tensors.items() if given.gradient and name not in self.op.constant]

    def slots(self, lengths: Lengths) -> list[Slot]:
        """A tensor of another dtype than the first keeps it, as float32 weights do beside 16-bit activations."""
        slots = []
        for name, given in self.example.tensors.items():
            own = "" if given.spec.dtype == self.dtype else given.spec.dtype
            slots.append(Slot(name, resized(given.spec.shape, lengths), self._role(name), dtype=own))
        return slots

    def outlined(self, lengths: Lengths, differentiate: tuple[str, ...] = ()) -> Outline:
        """In the example's own dtypes. Raises Discard if the reference refuses these lengths."""
        slots = self.slots(lengths)
        dtypes = {slot.name: slot.dtype or self.dtype for slot in slots}
        domains = self._domains({slot.name: slot.shape for slot in slots}, self.options)
        return self.outliner(slots, dtypes, domains, self.options, differentiate)

    def tried(self, gradients: Collection[str]) -> dict[str, list[str]]:
        """What was varied, for the result's account."""
        free = {axis.given for axis in self.axes}
        lengths = dict.fromkeys(n for given in self.example.tensors.values() for n in given.spec.shape if n > 1)
        return {
            "Gradients": list(gradients),
            "Axes varied, by their given length": [str(n) for n in lengths if n in free],
            "Axes kept": [str(n) for n in lengths if n not in free],
            "Values kept": list(self.shown),
            "Values kept to their domain": [name for name in self.inferred if name not in self.stated],
        }

    def plain_recipe(self, name: str, domains: Domains, seed: int) -> Recipe:
        return (domains[name].tame if name in domains else Recipe("normal", (0, 1))).seeded(seed)

    def _role(self, name: str) -> Role:
        given = self.example.tensors[name]
        if given.spec.dtype not in PRECISIONS:
            return "keep" if given.spec.dtype == "bool" else "index"
        rows = self.example.tensors[self.leader].spec.shape[:1]
        beside = given.part == "input" and given.spec.shape[:1] == rows
        return "data" if beside or name == self.leader else "weight"

    def _work(self, lengths: Lengths) -> int | None:
        try:
            return 3 * self.outlined(lengths).work  # with a backward pass
        except Discard:
            return None

    def _foreseen_peak(self) -> int:
        """At the given size, from a sixteenth and an eighth of each long axis. The whole might not fit in memory."""
        long = (axis for axis in self.axes if axis.given >= max(_LONG, 16 * axis.least))
        if not (short := {axis.given: axis.given // (16 * axis.step) * axis.step for axis in long}):
            return 0
        try:
            one, two = (self.outlined({old: times * new for old, new in short.items()}).peak for times in (1, 2))
        except Discard:
            return 0
        return two**4 // one**3

    def _peak(self, case: Case) -> int:
        shapes = {name: spec.shape for name, spec in case.tensors.items()}
        if (key := tuple(shapes.values())) not in self._peaks:
            slots = [Slot(name, shape, self._role(name)) for name, shape in shapes.items()]
            dtypes = {name: spec.dtype for name, spec in case.tensors.items()}
            try:
                self._peaks[key] = self.outliner(
                    slots, dtypes, self._domains(shapes, case.options), case.options, ()
                ).peak
            except Discard:
                return 0
        return self._peaks[key]

    def _domains(self, shapes: Shapes, options: Options) -> Domains:
        tensors = {name: given for name, given in self.example.tensors.items() if name in shapes}
        pairs = (zip(given.spec.shape, shapes[name], strict=False) for name, given in tensors.items())
        lengths = {old: new for pair in pairs for old, new in pair}
        same = (name for name in self.shown if name in shapes and len(shapes[name]) == len(tensors[name].spec.shape))
        shown = {name: self._shown(name, shapes[name], tuple(lengths.items())) for name in same}
        return {**self.base.domains_of(shapes, options), **self.inferred, **shown, **self.stated}

    def _declare(self, d: Draw) -> None:
        axes = self.axes
        drawn: Shape = ()
        if axes:
            drawn = d.shape(LENGTHS, [len(axes)], [axis.longest for axis in axes])
            if not (d.model or d.replay):
                drawn = d.choices[LENGTHS] = _toward_example(d, axes, drawn)
        d.require(axes or not d.model or d.model.kind == GIVEN, "its shapes are fixed")
        lengths = {axis.given: rounded_up(length, axis.step) for axis, length in zip(axes, drawn, strict=True)}
        if not (d.model and d.model.kind == GIVEN):
            room = [2 * axis.longest for axis in axes]
            d.require(all(n <= max(a.given, most) for a, n, most in zip(axes, drawn, room, strict=True)), _TOO_LARGE)
            elements = sum(math.prod(slot.shape) for slot in self.slots(lengths))
            d.require(elements <= self._most_work(bool(d.model)) / 8, _TOO_LARGE)
        d.slots = {slot.name: slot for slot in self.slots(lengths)}

    def _most_work(self, model: bool) -> int:
        return max(MODEL_WORK if model else CASE_WORK, 8 * self.least_work)

    def _outline(self, signature: Signature) -> tuple[Shape | None, ...]:
        found = self.outliner(
            signature.slots, signature.dtypes, signature.domains, signature.options, signature.differentiate
        )
        self._peaks[tuple(slot.shape for slot in signature.slots)] = found.peak
        size = signature.request.size
        if size and size.kind == GIVEN:
            self.given_work = max(self.given_work, found.work)
        elif found.work > self._most_work(bool(size)):
            raise Discard(_TOO_LARGE)
        return found.cotangents


def _toward_example(d: Draw, axes: Sequence[FreeAxis], drawn: Shape) -> Shape:
    """One axis often has its given length, for which the kernel was written. So do those that must not be short."""
    kept = d.pick("the axis that keeps its length", 2 * len(axes))
    short = [axis.least if axis.least > 3 * axis.step else 0 for axis in axes]
    return tuple(
        axis.given if position == kept else length + least * (length < least)
        for position, (axis, length, least) in enumerate(zip(axes, drawn, short, strict=True))
    )
