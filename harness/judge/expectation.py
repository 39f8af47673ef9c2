"""What is right for one case: the reference's answer, and where mathematics allows others. Shared by all targets."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from layerdiff.adapters.call import Observation, Tensor
from layerdiff.cases.declare.catalogue import Item, Options, Tensors
from layerdiff.cases.model.case import HUGE, JVP
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS, Precision, Values, round_to
from layerdiff.numerics.duals import dual, tangent_of
from layerdiff.numerics.gpu import on_gpu
from layerdiff.numerics.masks import anywhere, everywhere
from layerdiff.numerics.noise import plain
from layerdiff.reference.branches import GENEROUS, WAYS, Lean, leaning
from layerdiff.reference.definition import Function, watching

from .inputs import LARGE, Inputs

HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > np.finfo(np.float64).nmant

Results = dict[Item, Values]


@dataclass(frozen=True)
class Answer:
    """The right values of one output or gradient."""

    want: Values
    low: Values  # anything from low to high is as right as want
    high: Values
    free: Values  # elements that have no answer
    nan: Values  # elements that a NaN input must reach
    groups: Values | None = None  # elements with one label may share their total in any way

    def flattened(self) -> Answer:
        return self._mapped(np.ravel)

    def part(self, part: slice) -> Answer:
        return self._mapped(lambda x: x[part])

    def _mapped(self, change: Callable[[Values], Values]) -> Answer:
        want = change(self.want)
        span = (want, want) if self.low is self.high else (change(self.low), change(self.high))
        return Answer(want, *span, change(self.free), change(self.nan))

    @np.errstate(all="ignore")
    def distance(self, got: Values, precision: Precision) -> Values:
        """How far each element is from being right."""
        got = got.astype(np.promote_types(self.want.dtype, np.float64))
        if precision.stores_only:
            got = self._unconverted(got, precision)
        if self.low is self.high:
            error = np.abs(got - self.want)
        else:
            error = np.maximum(np.maximum(self.low - got, got - self.high), 0)
        if not everywhere(got):  # it may have been flushed
            error = np.where(got == 0, np.minimum(error, np.maximum(np.abs(self.want) - precision.flushed, 0)), error)
        if not everywhere(np.isfinite(error)):
            overflowed = np.where(np.isfinite(self.want), np.maximum(precision.largest - np.abs(self.want), 0), np.inf)
            error = np.where(got == self.want, 0, np.where(np.isfinite(got), error, overflowed))
            error = np.where(self.nan, np.where(np.isnan(got), 0, np.inf), error)
        return np.where(self.free, 0, error) if anywhere(self.free) else np.asarray(error)

    def _unconverted(self, got: Values, precision: Precision) -> Values:
        """A conversion to float8 may saturate a value beyond its range, and gives NaN for an infinity that it lacks."""
        beyond = np.abs(self.want) > precision.largest
        stands_for_it = (got == np.sign(self.want) * precision.largest) | (np.isnan(got) & (not precision.infinite))
        return np.where(beyond & stands_for_it, self.want, got)


class Expectation:
    """Raises ValueError if the case is not valid for the op.

    Of a case with a higher derivative, the results are that derivative's: the outputs' tangents, or the gradients'.
    """

    refusal = ""  # why it has no answers, where only the values show that the reference does not take the case

    def __init__(self, inputs: Inputs, noise: Values | None = None) -> None:
        self.inputs, self.op, self.case, self.precision = inputs, inputs.op, inputs.case, inputs.precision
        self._draw = {} if noise is None else {"noise": noise}
        self.still: dict[str, Values] = {}  # input elements that noise must leave where they are
        with np.errstate(all="ignore"):
            with leaning(Lean(None)) as lean:
                self.want = self.evaluate(self.inputs.tensors)
            self._branches = lean.met > 0
            self.answers = self._answers()

    @property
    def huge(self) -> bool:
        """Whether a tensor is, or else a step that outgrows all of them, as the scores of attention do."""
        peak = self.op.peak(self.case)
        return any(spec.size > HUGE for spec in self.case.specs) or peak > max(HUGE, self.case.size)

    @property
    def transposed(self) -> bool:
        """Whether forward mode is held to the pullback, because an option makes that differ from the derivative."""
        return self.case.derivative == JVP and not self.op.derives(self.case.options)

    @property
    def jumps(self) -> bool:
        """Whether one rounding can change a result by any amount, because a choice then goes another way."""
        return self._branches

    @property
    def negligible(self) -> float:
        """The size up to which a true value is zero but for the reference's own rounding."""
        return 0.0

    def leeway(self) -> Results:
        """Of a huge case, the room at kinks and ties that its answers do not have yet."""
        return {}

    def dtype_of(self, item: Item) -> str | None:
        """That of the reference's own result, if the reference has dtypes."""
        return None

    def of_call(self, inputs: Inputs) -> Expectation:
        other = copy.copy(self)
        other.inputs, other.case = inputs, inputs.case
        return other

    def results(self, observation: Observation) -> dict[Item, Tensor | None]:
        """What is judged of an observation: the outputs by position, and the gradients by name."""
        if self.case.derivative:
            higher: list[tuple[Item, Tensor | None]] = [*enumerate(observation.tangents or ())]
            higher += (observation.second or {}).items()
            return {item: tensor for item, tensor in higher if item in self.want}
        items: dict[Item, Tensor | None] = dict(enumerate(observation.outputs))
        if all(output.dtype in PRECISIONS for output in observation.outputs[:1]):  # integers carry no gradient
            # Shrinking drops the backward pass.
            items.update({name: dx for name, dx in observation.gradients.items() if name in self.case.differentiate})
        return items

    def evaluate(
        self,
        tensors: Tensors,
        cotangents: list[Any] | None = None,
        options: Options | None = None,
        algorithm: Function | None = None,
        tangents: Tensors | None = None,
        **rules: bool,
    ) -> Results:
        """The outputs by position and the gradients by name, by the reference or by a standard algorithm.

        `rules` are those of `duals.dual`.
        """
        if not self.case.derivative:
            results = self._passes(tensors, cotangents, options, algorithm)
            return {item: np.asarray(plain(values)) for item, values in results.items()}
        if self.transposed and not rules.get("absolute"):
            return self._by_pullback(tensors, options, algorithm, tangents or self.inputs.tangents)
        duals = {name: dual(tensors[name], t, **rules) for name, t in (tangents or self.inputs.tangents).items()}
        results = self._passes({**tensors, **duals}, cotangents, options, algorithm)
        if self.case.derivative != JVP:
            return {item: tangent_of(dx) for item, dx in results.items() if isinstance(item, str)}
        return {item: tangent_of(y) for item, y in results.items() if item not in self._inert}

    @property
    def _inert(self) -> list[int]:
        return [self.op.outputs.index(name) for name in (*self.op.state, *self.op.positions)]

    def _by_pullback(
        self, tensors: Tensors, options: Options | None, algorithm: Function | None, tangents: Tensors
    ) -> Results:
        """The tangents that fit the gradients: for each element of an output, its gradients times the tangents."""
        y, pullback = self._forward(tensors, options, algorithm)
        outputs = y if isinstance(y, tuple) else (y,)
        results: Results = {i: np.zeros_like(np.asarray(x)) for i, x in enumerate(outputs) if i not in self._inert}
        for item, tangent in results.items():
            for index in np.ndindex(tangent.shape):
                dy = [np.zeros_like(np.asanyarray(x)) for x in outputs]
                dy[int(item)][index] = 1
                found = zip(self.op.definition.tensors, pullback(tuple(dy) if outputs is y else dy[0]), strict=False)
                terms = ((dx * tangents[name]).sum() for name, dx in found if name in tangents and dx is not None)
                tangent[index] = sum(terms)
        return results

    def _forward(self, tensors: Tensors, options: Options | None, algorithm: Function | None) -> tuple[Any, Any]:
        names, function = self.op.definition.tensors, self.op.definition.function
        if algorithm is not None:
            return algorithm(**{name: tensors.get(name) for name in names}, **self.inputs.options, **self._draw)
        function = on_gpu(function) if self.op.gpu and self.case.size >= LARGE else function
        return function(**tensors, **{**self._draw, **(options or self.inputs.options)})

    def _passes(
        self, tensors: Tensors, cotangents: list[Any] | None, options: Options | None, algorithm: Function | None
    ) -> dict[Item, Any]:
        names, (y, pullback) = self.op.definition.tensors, self._forward(tensors, options, algorithm)
        results: dict[Item, Any] = dict(enumerate(y if isinstance(y, tuple) else (y,)))
        if self.case.differentiate and self.case.derivative != JVP:
            dy = self.inputs.cotangents if cotangents is None else cotangents
            if algorithm:  # unlike an op, it does not take None for zero
                dy = [np.zeros(np.shape(results[i])) if part is None else part for i, part in enumerate(dy)]
            gradients = dict(zip(names, pullback(tuple(dy) if isinstance(y, tuple) else dy[0]), strict=False))
            results |= {name: gradients[name] for name in self.case.differentiate if gradients[name] is not None}
        return results

    @cached_property
    def first_order(self) -> Results:
        """The outputs and gradients, of which a higher derivative is the derivative."""
        if not self.case.derivative:
            return self.want
        with np.errstate(all="ignore"):
            return {item: np.asarray(x) for item, x in self._passes(self.inputs.tensors, None, None, None).items()}

    def _only_masks(self) -> bool:
        """Whether those numbers only hide logits. Where a result depends on their size, they are extreme input."""
        halved = {
            name: np.where(at, self.inputs.floats[name] / 2, self.inputs.floats[name])
            for name, at in self.inputs.lowest_masks.items()
        }
        with np.errstate(all="ignore"):
            other = self.evaluate({**self.inputs.tensors, **halved})
        return all(np.allclose(other[item], want, 1e-6, 1e-12, equal_nan=True) for item, want in self.want.items())

    @cached_property
    def overflows(self) -> bool:
        """Whether a true result is too large for the dtype, or that of a layer inside, which is stored in it too."""
        inner: list[Values] = []
        if self.op.composite:
            with watching() as inner, np.errstate(all="ignore"):
                self._passes(
                    self.inputs.tensors, None, None, self.op.definition.function
                )  # so that it stays on the CPU
        below = self.first_order.values() if self.case.derivative else ()
        results = map(np.asarray, (*self.want.values(), *below, *inner))
        too_large = any((np.abs(x[np.isfinite(x)]) > self.precision.largest).any() for x in results)
        return too_large or self._reference_overflows()

    def _reference_overflows(self) -> bool:
        """Whether an infinite result stands for a number that long double holds, and not for a pole or a mask."""
        infinite = {item: np.isinf(x) for item, x in self.first_order.items()}
        if not any(map(anywhere, infinite.values())):
            return False
        wide = {name: x.astype(np.longdouble) for name, x in self.inputs.floats.items()}
        with np.errstate(all="ignore"):
            results = self._passes({**self.inputs.tensors, **wide}, None, None, self.op.definition.function)
        return any(anywhere(infinite[item] & np.isfinite(x)) for item, x in results.items())

    @cached_property
    def ordinary(self) -> bool:
        usual = not self.case.empty and bool((self.inputs.sizes <= self.op.ordinary).all()) and not self.overflows
        return usual and (not self.inputs.lowest_masks or self._only_masks())

    @property
    def beyond_reference(self) -> bool:
        """Whether the reference itself may overflow, as it can in a float64 case where long double is no wider."""
        return not HAS_LONG_DOUBLE and bool((self.inputs.sizes[np.isfinite(self.inputs.sizes)] > 1e100).any())

    def _answers(self) -> dict[Item, Answer]:
        others = [
            self.evaluate(self.inputs.tensors, options={**self.inputs.options, **o})
            for o in self.op.also_right(self.inputs.options)
        ]
        others += self._beside_kinks()
        if self.case.derivative:
            return self._higher_answers(others)
        others += self._other_branches()
        reached = self._reached_by_nan()
        answers = {}
        for item, want in self.want.items():
            low, high = _span(item, want, others)
            free, nan = np.isnan(want), np.zeros(want.shape, bool)
            if reached and isinstance(item, int):
                nan = free & reached[item]
            elif reached:
                free = free | reached[item]
            if reached or item in self.inputs.undefined:
                undefined = self.inputs.undefined.get(item, False)
                free, nan = (free & ~nan) | undefined, nan & ~np.asarray(undefined)
            answers[item] = Answer(want, low, high, free, nan)
        if self.op.ties:
            x = self.inputs.tensors["x"]
            self.still["x"] = np.ones(x.shape, bool)  # selecting is exact: a near tie is no tie
            if "x" in answers:
                ties = self.op.ties(self._as_compared(), self.inputs.options, np.asarray(self.inputs.cotangents[0]))
                answers["x"] = replace(answers["x"], low=ties.low, high=ties.high, groups=ties.groups)
        return answers

    def _as_compared(self) -> Tensors:
        """The tensors with x as a selection may see it: flushed, and under mixed precision rounded."""
        x = self.inputs.tensors["x"]
        x = round_to(x, self.case.compute).astype(x.dtype) if self.case.compute else x
        return {**self.inputs.tensors, "x": np.where(np.abs(x) < self.precision.flushed, 0, x)}

    def _higher_answers(self, others: list[Results]) -> dict[Item, Answer]:
        """Dual numbers give the derivative on the tangent's side of a kink, so the other side is tried too.

        Between the two is right for the jvp of an activation or a selection. Elsewhere a kink leaves no answer.
        """
        places: list[Tensors] = [self.inputs.tensors]
        if self.op.ties:
            self.still["x"] = np.ones(self.inputs.tensors["x"].shape, bool)
        if "x" in self.inputs.floats and (self._as_compared()["x"] != self.inputs.tensors["x"]).any():
            places.append(self._as_compared())
            others.append(self.evaluate(places[-1]))
        backwards = {name: np.negative(t) for name, t in self.inputs.tangents.items()}
        others += [{k: -v for k, v in self.evaluate(place, tangents=backwards).items()} for place in places]
        spans = self.case.derivative == JVP and bool(self.op.ties or self.op.kinks_of(self.inputs.options))
        spoilt = self._on_a_branch() or any(
            isinstance(k, str) and np.any(lost) for k, lost in self.inputs.undefined.items()
        )
        reached, answers = self._reached_by_nan(), {}
        for name in self.op.positions if self.case.derivative == JVP else ():  # any tied element may be in that place
            reached[0] = reached.get(0, False) | self.inputs.undefined[self.op.outputs.index(name)]
        for item, want in self.want.items():
            low, high = _span(item, want, others)
            free = ~np.isfinite(want + self.first_order[item]) | self.inputs.undefined.get(item, False) | spoilt
            free |= reached.get(item, False) | (not spans) & ~(high - low <= 1e-9 * np.abs(want))
            for other in others:
                free |= np.isnan(other[item])
            answers[item] = Answer(want, low, high, np.asarray(free), np.zeros(want.shape, bool))
        return answers

    def _on_a_branch(self) -> bool:
        """Whether the formula meets a kink or a tie inside it. Its pullback is what knows."""
        with leaning(Lean(0, self.precision.near, self.precision.flushed)) as lean:
            y, pullback = self.op.definition.function(**self.inputs.tensors, **self.inputs.options)
            pullback(tuple(map(np.ones_like, y)) if isinstance(y, tuple) else np.ones_like(y))
        return lean.met > 0

    def _beside_kinks(self) -> list[Results]:
        """The results just left and just right of each kink that an element is on.

        A subnormal is on the one at 0, and on any other is what a few roundings could move there.
        """
        if not (kinks := self.op.kinks_of(self.inputs.options)):
            return []
        x = self.inputs.tensors["x"]
        left, right, on = x, x, np.zeros(x.shape, bool)
        for kink in np.array(kinks, x.dtype):
            here = np.abs(x - kink) < self.precision.flushed + self.precision.near * abs(kink)
            step = max(abs(np.spacing(kink)), DOUBLE.quantum)
            left, right, on = np.where(here, kink - step, left), np.where(here, kink + step, right), on | here
        self.still["x"] = on
        return [self.evaluate({**self.inputs.tensors, "x": side}) for side in (left, right)] if on.any() else []

    def _other_branches(self) -> list[Results]:
        """The results under other choices at the kinks and ties that the formula meets, to within a few roundings."""
        others = []
        for way in range(WAYS if self._branches else 0):
            with leaning(Lean(way, self.precision.near, self.precision.flushed)) as lean:
                found = self.evaluate(self.inputs.tensors)
            if not lean.met:
                return []
            outputs = {item: want for item, want in self.want.items() if isinstance(item, int)}
            others.append(found | outputs if way == GENEROUS else found)
        return others

    def _reached_by_nan(self) -> Results:
        """The elements that depend on a NaN input: they change with the number that is put in its place."""
        if not any(anywhere(np.isnan(x)) for x in self.inputs.floats.values()):
            return {}
        far = 2 * max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in self.inputs.floats.values()) + 1

        def with_number(number: float) -> Results:
            numbers = {name: np.where(np.isnan(x), number, x) for name, x in self.inputs.floats.items()}
            return self.evaluate({**self.inputs.tensors, **numbers})

        above, below, inside = with_number(far), with_number(-far), with_number(0.25)
        return {
            item: (above[item] != below[item])
            | (above[item] != inside[item])
            | ((self.inputs.stage(item) != "forward") & (above[item] != want))
            for item, want in self.want.items()
        }


def _span(item: Item, want: Values, others: list[Results]) -> tuple[Values, Values]:
    low = high = want
    for other in others:
        low, high = np.fmin(low, other[item]), np.fmax(high, other[item])
    return low, high
