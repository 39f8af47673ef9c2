"""What is right for one case: the reference's answer, and where mathematics allows others. Shared by all targets."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .adapters.call import Call, Observation, Stage, Tensor
from .cases.case import CONTIGUOUS, JVP, Case, TensorSpec
from .cases.catalogue import Item, Op, Options, Tensors
from .cases.dtypes import PRECISIONS, Precision, Values, round_to
from .duals import dual, tangent_of
from .gpu import on_gpu
from .masks import anywhere, everywhere
from .noise import plain
from .reference.branches import GENEROUS, WAYS, Lean, leaning
from .reference.definition import Function, watching

ORDINARY = 1e4  # the largest size of an ordinary input
UNIT_SIZE = 8.0  # and of one that is drawn at unit scale
MASK = (-1.01e9, -0.99e9)  # -1e9 in any dtype, which like -inf masks a logit
LARGE = 20_000  # elements in a case whose trials are dear, and that is worth the way to a GPU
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

    @np.errstate(all="ignore")
    def distance(self, got: Values, precision: Precision) -> Values:
        """How far each element is from being right."""
        got = got.astype(np.promote_types(self.want.dtype, np.float64))
        if self.low is self.high:
            error = np.abs(got - self.want)
        else:
            error = np.maximum(np.maximum(self.low - got, got - self.high), 0)
        if not everywhere(got):  # it may have been flushed
            error = np.where(got == 0, np.minimum(error, np.maximum(np.abs(self.want) - precision.tiny, 0)), error)
        if not everywhere(np.isfinite(error)):
            overflowed = np.where(np.isfinite(self.want), np.maximum(precision.largest - np.abs(self.want), 0), np.inf)
            error = np.where(got == self.want, 0, np.where(np.isfinite(got), error, overflowed))
            error = np.where(self.nan, np.where(np.isnan(got), 0, np.inf), error)
        return np.where(self.free, 0, error) if anywhere(self.free) else np.asarray(error)


class Expectation:
    """Raises ValueError if the case is not valid for the op.

    Of a case with a higher derivative, the results are that derivative's: the outputs' tangents, or the gradients'.
    """

    def __init__(self, op: Op, case: Case, precision: Precision | None = None, noise: Values | None = None) -> None:
        self.op, self.case = op, case
        self._draw = {} if noise is None else {"noise": noise}
        self.precision = precision or case.precision
        self.options = op.complete(case.options)
        drawn = iter(self._drawn()).__next__
        self.stored = {name: drawn() for name in case.tensors}
        # Long double has no fast matrix product. Where its range is not needed, a large case does without its digits.
        # A user's reference keeps them, since the bounds do not know its own error.
        hasty = op.certified and case.size >= LARGE
        hasty = hasty and all(np.abs(x).max(initial=0) <= UNIT_SIZE for x in self.stored.values())
        self.extended = "float64" in case.floats and not hasty
        wide = np.longdouble if self.extended else np.float64
        exact = {name for name, x in self.stored.items() if name in op.definition.indices or x.dtype == bool}
        self.tensors = {name: x if name in exact else x.astype(wide) for name, x in self.stored.items()}
        self._undefined = dict(op.undefined(self.tensors, self.options)) if op.undefined else {}
        for item, lost in op.unresolved(self.tensors, self.options, self.precision).items() if op.unresolved else ():
            self._undefined[item] = self._undefined.get(item, False) | lost
        self.stored_cotangents = [
            self._cotangent(i, dy, drawn()) if dy else None for i, dy in enumerate(case.cotangents)
        ]
        self.cotangents = [None if dy is None else dy.values.astype(wide) for dy in self.stored_cotangents]
        self.stored_tangents = {name: drawn() for name in case.tangents}
        self.tangents = {name: t.astype(wide) for name, t in self.stored_tangents.items()}
        self.still: dict[str, Values] = {}  # input elements that noise must leave where they are
        with np.errstate(all="ignore"):
            with leaning(Lean(None)) as lean:
                self.want = self.evaluate(self.tensors)
            self._branches = lean.met > 0
            self.answers = self._answers()

    def call(self, api: str, infer: bool = False) -> Call:
        tensors = {
            name: Tensor(self.stored[name], spec.dtype, spec.layout) if (spec := self.case.tensors.get(name)) else None
            for name in self.op.definition.tensors
        }
        case = self.case
        tangents = {name: Tensor(self.stored_tangents[name], t.dtype, t.layout) for name, t in case.tangents.items()}
        passes = (case.differentiate, tuple(self.stored_cotangents), case.derivative, tangents)
        return Call(
            self.op.name, api, tensors, self.options, *passes, case.placement, case.compute, infer, way=case.way
        )

    def of_call(self, case: Case) -> Expectation:
        other = copy.copy(self)
        pairs = enumerate(zip(self.stored_cotangents, case.cotangents, strict=True))
        other.case = case
        other.stored_cotangents = [
            self._cotangent(i, spec, dy.values) if dy and spec else None for i, (dy, spec) in pairs
        ]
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

    def stage(self, item: Item) -> Stage:
        if self.case.derivative:
            return "jvp" if self.case.derivative == JVP else "second_order"
        return "gradient" if isinstance(item, str) else "forward"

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
        duals = {name: dual(tensors[name], t, **rules) for name, t in (tangents or self.tangents).items()}
        results = self._passes({**tensors, **duals}, cotangents, options, algorithm)
        if self.case.derivative != JVP:
            return {item: tangent_of(dx) for item, dx in results.items() if isinstance(item, str)}
        inert = [self.op.outputs.index(name) for name in (*self.op.state, *self.op.positions)]
        return {item: tangent_of(y) for item, y in results.items() if item not in inert}

    def _passes(
        self, tensors: Tensors, cotangents: list[Any] | None, options: Options | None, algorithm: Function | None
    ) -> dict[Item, Any]:
        names, function = self.op.definition.tensors, self.op.definition.function
        if algorithm is not None:
            y, pullback = algorithm(**{name: tensors.get(name) for name in names}, **self.options, **self._draw)
        else:
            function = on_gpu(function) if self.op.gpu and self.case.size >= LARGE else function
            y, pullback = function(**tensors, **{**self._draw, **(options or self.options)})
        results: dict[Item, Any] = dict(enumerate(y if isinstance(y, tuple) else (y,)))
        if self.case.differentiate and self.case.derivative != JVP:
            dy = self.cotangents if cotangents is None else cotangents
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
            return {item: np.asarray(x) for item, x in self._passes(self.tensors, None, None, None).items()}

    @cached_property
    def floats(self) -> Mapping[str, Values]:
        return {name: x for name, x in self.tensors.items() if x.dtype.kind == "f"}

    @cached_property
    def period(self) -> int:
        """After how many rows the values repeat, if they do."""
        return max((spec.recipe.period for spec in self.case.specs if spec.size >= LARGE), default=0)

    @cached_property
    def lowest_masks(self) -> Mapping[str, Values]:
        """Where logits hold the dtype's most negative number."""
        masks = {name: x == -self.precision.largest for name, x in self.floats.items() if name in self.op.logits}
        return {name: mask for name, mask in masks.items() if anywhere(mask)}

    def _only_masks(self) -> bool:
        """Whether those numbers only hide logits. Where a result depends on their size, they are extreme input."""
        halved = {
            name: np.where(at, self.floats[name] / 2, self.floats[name]) for name, at in self.lowest_masks.items()
        }
        with np.errstate(all="ignore"):
            other = self.evaluate({**self.tensors, **halved})
        return all(np.allclose(other[item], want, 1e-6, 1e-12, equal_nan=True) for item, want in self.want.items())

    @cached_property
    def sizes(self) -> Values:
        """The largest size in each input and cotangent, masks aside. NaN if it holds one."""
        arrays = [_unmasked(x, self.precision) if name in self.op.logits else x for name, x in self.floats.items()]
        return np.array(
            [np.abs(x).max(initial=0) for x in (*arrays, *self.cotangents, *self.tangents.values()) if x is not None]
        )

    @cached_property
    def overflows(self) -> bool:
        """Whether a true result is too large for the dtype, or that of a layer inside, which is stored in it too."""
        inner: list[Values] = []
        if self.op.composite:
            with watching() as inner, np.errstate(all="ignore"):
                self._passes(self.tensors, None, None, self.op.definition.function)  # so that it stays on the CPU
        below = self.first_order.values() if self.case.derivative else ()
        results = map(np.asarray, (*self.want.values(), *below, *inner))
        too_large = any((np.abs(x[np.isfinite(x)]) > self.precision.largest).any() for x in results)
        return too_large or self._reference_overflows()

    def _reference_overflows(self) -> bool:
        """Whether an infinite result stands for a number that long double holds, and not for a pole or a mask."""
        infinite = {item: np.isinf(x) for item, x in self.first_order.items()}
        if not any(map(anywhere, infinite.values())):
            return False
        wide = {name: x.astype(np.longdouble) for name, x in self.floats.items()}
        with np.errstate(all="ignore"):
            results = self._passes({**self.tensors, **wide}, None, None, self.op.definition.function)
        return any(anywhere(infinite[item] & np.isfinite(x)) for item, x in results.items())

    @cached_property
    def ordinary(self) -> bool:
        usual = not self.case.empty and bool((self.sizes <= ORDINARY).all()) and not self.overflows
        return usual and (not self.lowest_masks or self._only_masks())

    @property
    def beyond_reference(self) -> bool:
        """Whether the reference itself may overflow, as it can in a float64 case where long double is no wider."""
        return not HAS_LONG_DOUBLE and bool((self.sizes[np.isfinite(self.sizes)] > 1e100).any())

    def _drawn(self) -> list[Values]:
        return [spec.values() for spec in self.case.specs]

    def _cotangent(self, index: int, spec: TensorSpec, values: Values) -> Tensor:
        if index in self._undefined and self._undefined[index].any():
            # An output with no answer has no derivative, so nothing may be pulled back through it.
            return Tensor(np.where(self._undefined[index], values.dtype.type(0), values), spec.dtype, CONTIGUOUS)
        return Tensor(values, spec.dtype, spec.layout)

    def _answers(self) -> dict[Item, Answer]:
        others = [self.evaluate(self.tensors, options={**self.options, **o}) for o in self.op.also_right(self.options)]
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
            if reached or item in self._undefined:
                undefined = self._undefined.get(item, False)
                free, nan = (free & ~nan) | undefined, nan & ~np.asarray(undefined)
            answers[item] = Answer(want, low, high, free, nan)
        if self.op.ties:
            x = self.tensors["x"]
            self.still["x"] = np.ones(x.shape, bool)  # selecting is exact: a near tie is no tie
            if "x" in answers:
                ties = self.op.ties(self._as_compared(), self.options, np.asarray(self.cotangents[0]))
                answers["x"] = replace(answers["x"], low=ties.low, high=ties.high, groups=ties.groups)
        return answers

    def _as_compared(self) -> Tensors:
        """The tensors with x as a selection may see it: flushed, and under mixed precision rounded."""
        x = self.tensors["x"]
        x = round_to(x, self.case.compute).astype(x.dtype) if self.case.compute else x
        return {**self.tensors, "x": np.where(np.abs(x) < self.precision.tiny, 0, x)}

    def _higher_answers(self, others: list[Results]) -> dict[Item, Answer]:
        """Dual numbers give the derivative on the tangent's side of a kink, so the other side is tried too.

        Between the two is right for the jvp of an activation or a selection. Elsewhere a kink leaves no answer.
        """
        places: list[Tensors] = [self.tensors]
        if self.op.ties:
            self.still["x"] = np.ones(self.tensors["x"].shape, bool)
        if "x" in self.floats and (self._as_compared()["x"] != self.tensors["x"]).any():
            places.append(self._as_compared())
            others.append(self.evaluate(places[-1]))
        backwards = {name: np.negative(t) for name, t in self.tangents.items()}
        others += [{k: -v for k, v in self.evaluate(place, tangents=backwards).items()} for place in places]
        spans = self.case.derivative == JVP and bool(self.op.ties or self.op.kinks_of(self.options))
        spoilt = self._on_a_branch() or any(isinstance(k, str) and np.any(lost) for k, lost in self._undefined.items())
        reached, answers = self._reached_by_nan(), {}
        for name in self.op.positions if self.case.derivative == JVP else ():  # any tied element may be in that place
            reached[0] = reached.get(0, False) | self._undefined[self.op.outputs.index(name)]
        for item, want in self.want.items():
            low, high = _span(item, want, others)
            free = ~np.isfinite(want + self.first_order[item]) | self._undefined.get(item, False) | spoilt
            free |= reached.get(item, False) | (not spans) & ~(high - low <= 1e-9 * np.abs(want))
            for other in others:
                free |= np.isnan(other[item])
            answers[item] = Answer(want, low, high, np.asarray(free), np.zeros(want.shape, bool))
        return answers

    def _on_a_branch(self) -> bool:
        """Whether the formula meets a kink or a tie inside it. Its pullback is what knows."""
        with leaning(Lean(0, 4 * self.precision.eps, self.precision.tiny)) as lean:
            y, pullback = self.op.definition.function(**self.tensors, **self.options)
            pullback(tuple(map(np.ones_like, y)) if isinstance(y, tuple) else np.ones_like(y))
        return lean.met > 0

    def _beside_kinks(self) -> list[Results]:
        """The results just left and just right of each kink that an element is on.

        A subnormal is on the one at 0, and on any other is what a few roundings could move there.
        """
        if not (kinks := self.op.kinks_of(self.options)):
            return []
        x = self.tensors["x"]
        left, right, on = x, x, np.zeros(x.shape, bool)
        for kink in np.array(kinks, x.dtype):
            here = np.abs(x - kink) < self.precision.tiny + 4 * self.precision.eps * abs(kink)
            step = max(abs(np.spacing(kink)), PRECISIONS["float64"].quantum)
            left, right, on = np.where(here, kink - step, left), np.where(here, kink + step, right), on | here
        self.still["x"] = on
        return [self.evaluate({**self.tensors, "x": side}) for side in (left, right)] if on.any() else []

    def _other_branches(self) -> list[Results]:
        """The results under other choices at the kinks and ties that the formula meets, to within a few roundings."""
        others = []
        for way in range(WAYS if self._branches else 0):
            with leaning(Lean(way, 4 * self.precision.eps, self.precision.tiny)) as lean:
                found = self.evaluate(self.tensors)
            if not lean.met:
                return []
            outputs = {item: want for item, want in self.want.items() if isinstance(item, int)}
            others.append(found | outputs if way == GENEROUS else found)
        return others

    def _reached_by_nan(self) -> Results:
        """The elements that depend on a NaN input: they change with the number that is put in its place."""
        if not any(anywhere(np.isnan(x)) for x in self.floats.values()):
            return {}
        far = 2 * max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in self.floats.values()) + 1

        def with_number(number: float) -> Results:
            numbers = {name: np.where(np.isnan(x), number, x) for name, x in self.floats.items()}
            return self.evaluate({**self.tensors, **numbers})

        above, below, inside = with_number(far), with_number(-far), with_number(0.25)
        return {
            item: (above[item] != below[item])
            | (above[item] != inside[item])
            | ((self.stage(item) != "forward") & (above[item] != want))
            for item, want in self.want.items()
        }


def _unmasked(x: Values, precision: Precision) -> Values:
    return np.where((x == -np.inf) | (x == -precision.largest) | ((x >= MASK[0]) & (x <= MASK[1])), 0, x)


def _span(item: Item, want: Values, others: list[Results]) -> tuple[Values, Values]:
    low = high = want
    for other in others:
        low, high = np.fmin(low, other[item]), np.fmax(high, other[item])
    return low, high
