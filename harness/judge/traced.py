"""What is right for a case whose reference is a recorded program: a user's own function, in their own framework."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from layerdiff import deadline
from layerdiff.adapters.call import Observation, Tensor
from layerdiff.adapters.program import Kind
from layerdiff.cases.declare.catalogue import Item, Options, Tensors
from layerdiff.cases.declare.draw import Discard
from layerdiff.cases.model.case import HUGE
from layerdiff.cases.model.dtypes import Values
from layerdiff.numerics.masks import anywhere, everywhere, finite
from layerdiff.numerics.noise import Noisy, plain
from layerdiff.numerics.replay import NUDGE, Given, Interpreter
from layerdiff.reference.definition import Function

from .expectation import Answer, Expectation, Results
from .inputs import Inputs
from .ties import Picks

JUMP = 1e4 * NUDGE  # of a result's size. A nudge that moves it by less has met no kink.
SHUFFLES = 8  # each run both ways. The middle one of three tied elements is missed by all with a chance of 3⁻⁸.
MISFITS = (RuntimeError, IndexError, ValueError)  # how a step refuses other shapes than it was recorded with


class TracedExpectation(Expectation):
    """If the reference refuses the case's values, it has a `refusal` and no answers."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.op, self.case, self.precision = inputs, inputs.op, inputs.case, inputs.precision
        self.still = dict.fromkeys(self.op.shown, np.ones((), bool))
        self.want, self.answers, self._a_step_overflows = {}, {}, False
        assert self.op.program is not None
        try:
            self.replay: Interpreter = self.op.program(self.case)
            program = self.replay.program
            pairs = zip(self.case.cotangents, program.outputs, strict=False)
            if any(dy and dy.shape != program.shape(y) for dy, y in pairs):
                raise Discard("the shapes of its results depend on the values")
            want = self._exact()
        except Discard as refusal:
            self.refusal = f"the reference refuses it: {refusal}"
            return
        self.want = self._complete(want)
        with np.errstate(all="ignore"):
            self.answers = self._answers()

    def _exact(self) -> Results:
        try:
            want, self._a_step_overflows = self.replay.exact(self._unmoved)
        except MISFITS:
            if self.replay.program.by_values:
                raise Discard("it takes other branches in float64 than in the case's dtype") from None
            raise
        return want

    def results(self, observation: Observation) -> dict[Item, Tensor | None]:
        found: list[tuple[Item, Tensor | None]] = [*enumerate(observation.outputs), *observation.gradients.items()]
        return {item: tensor for item, tensor in found if item in self.want}

    def evaluate(
        self,
        tensors: Tensors,
        cotangents: list[Any] | None = None,
        options: Options | None = None,
        algorithm: Function | None = None,
        tangents: Tensors | None = None,
        **rules: bool,
    ) -> Results:
        given = self._given(tensors, self.inputs.cotangents if cotangents is None else cotangents)
        arithmetic = next((x.arithmetic for x in tensors.values() if isinstance(x, Noisy)), None)
        if arithmetic is None:
            return self._disturbed(partial(self.replay.plain, given))
        exact = self._unmoved if rules.get("textbook") else None
        return self._disturbed(partial(self.replay.noisy, given, arithmetic, exact))

    def with_constants_rounded(self, trial: int) -> Results:
        return self._disturbed(partial(self.replay.with_constants_rounded, self._unmoved, self.precision.eps, trial))

    def dtype_of(self, item: Item) -> str | None:
        return self.replay.program.types[self.replay.program.outputs[item]].dtype if isinstance(item, int) else None

    @property
    def huge(self) -> bool:
        return not self.refusal and self.replay.peak > HUGE

    @property
    def jumps(self) -> bool:
        return self.replay.picks or self.replay.has(Kind.KINK) or self.replay.program.by_values

    @cached_property
    @np.errstate(all="ignore")
    def overflows(self) -> bool:
        """Whether an overflow spoils the reference's own results. That of exp in 1 / (1 + exp(x)) does not."""
        if not self._a_step_overflows:
            return False
        if any(anywhere(np.isinf(y)) for y in self.want.values()):  # it may have overflowed float64 too
            return True
        own, precision = self._disturbed(partial(self.replay.overflowing, self._unmoved)), self.precision
        for item, want in self.want.items():
            flushed = np.where(np.abs(want) < precision.tiny, precision.tiny, precision.quantum)
            if not everywhere(np.abs(own[item] - want) <= precision.eps * np.abs(want) + flushed):
                return True
        return False

    @cached_property
    def ordinary(self) -> bool:
        """Where the reference gives NaN, the input is outside its domain."""
        outputs = (y for item, y in self.want.items() if isinstance(item, int))
        return not self.refusal and not any(anywhere(np.isnan(y)) for y in outputs) and super().ordinary

    @property
    def beyond_reference(self) -> bool:
        return bool((self.inputs.sizes[np.isfinite(self.inputs.sizes)] > 1e100).any())

    @cached_property
    def negligible(self) -> float:
        """As the gradient of a bias on attention's keys is, which a softmax takes off again."""
        return 1e-13 * max(float(np.abs(finite(y)).max(initial=0)) for y in self.want.values())

    def leeway(self) -> Results:
        with np.errstate(all="ignore"):
            spans = self._with_choices(self.answers)
        return {
            item: finite(answer.high - answer.low) for item, answer in spans.items() if answer.low is not answer.high
        }

    @property
    def _unmoved(self) -> Given:
        return self._given(self.inputs.tensors, self.inputs.cotangents)

    def _given(self, tensors: Tensors, cotangents: list[Any]) -> Given:
        program = self.replay.program
        given = {value: tensors[name] for name, value in program.inputs.items()}
        for position, value in program.cotangents.items():
            dy = cotangents[position] if position < len(cotangents) else None
            given[value] = np.zeros(program.shape(value)) if dy is None else dy
        arrays = {value: np.asarray(plain(x)) for value, x in given.items()}
        return {value: np.require(x, requirements=["C", "W"]) for value, x in arrays.items()}

    def _complete(self, results: Results) -> Results:
        """A gradient that the framework leaves out is zero."""
        unused = {
            name: np.zeros(self.case.tensors[name].shape) for name in self.case.differentiate if name not in results
        }
        wide = {item: y if y.dtype.kind == "f" else y.astype(np.int64) for item, y in results.items()}
        return {**{item: np.require(y, None, "C") for item, y in wide.items()}, **unused}  # type: ignore[dict-item]

    def _disturbed(self, run: Callable[[], Results]) -> Results:
        """Other values may take another branch, or select another number of elements. Any result may then come."""
        try:
            results = self._complete(run())
        except MISFITS:
            if not self.replay.program.by_values:
                raise
        else:
            if all(results[item].shape == want.shape for item, want in self.want.items()):
                return results
        return {item: np.full(want.shape, np.nan) for item, want in self.want.items()}

    def _answers(self) -> dict[Item, Answer]:
        reached, answers = self._reached_by_nan(), {}
        for item, want in self.want.items():
            free, nan = np.isnan(want), np.zeros(want.shape, bool)
            if reached and isinstance(item, int) and want.dtype.kind == "f":
                free, nan = free & ~reached[item], free & reached[item]
            elif reached:
                free = free | reached[item]
            answers[item] = Answer(want, want, want, free, nan)
        return answers if self.huge else self._with_choices(answers)

    def _with_choices(self, answers: dict[Item, Answer]) -> dict[Item, Answer]:
        """At a kink, any slope between the two sides is right. At a tie, any of the tied elements may be picked."""
        kinks = self.replay.has(Kind.KINK) and bool(self.case.differentiate)
        if not (kinks or self.replay.picks):
            return answers

        @functools.cache
        def nudged(side: float, rising: bool = True) -> Results:
            return self._disturbed(partial(self.replay.nudged, self._unmoved, side, rising))

        def jumps(item: Item, one: Values, other: Values) -> Values:
            """A steep result moves as far again when the nudge is doubled. One that has jumped does not."""
            size, apart = np.abs(finite(other)), np.abs(one - other)
            if not anywhere(far := np.asarray(apart > JUMP * (size + size.max(initial=0) / 1000))):
                return far
            return np.asarray(far & (apart > 100 * np.abs(finite(nudged(2)[item] - nudged(1)[item])).max()))

        answers = dict(answers)
        for side, name in itertools.product((1, -1), self.case.differentiate) if kinks else ():
            answer, other = answers[name], nudged(side)[name]
            if anywhere(at := jumps(name, other, answer.want)):
                other = np.where(at, other, answer.want)
                answers[name] = replace(answer, low=np.fmin(answer.low, other), high=np.fmax(answer.high, other))
        tied: dict[Item, Picks] = {}
        for item, other in nudged(1, rising=False).items() if self.replay.picks else ():
            if anywhere(jumps(item, other, nudged(1)[item])):
                tied[item] = Picks(smooth=np.abs(finite(nudged(2)[item] - nudged(1)[item])))
        for order in range(1 + SHUFFLES):
            if not (unsettled := {item: picks for item, picks in tied.items() if not picks.reach_all}):
                break
            deadline.check()
            runs = (partial(self.replay.nudged, self._unmoved, 1, rising, order) for rising in (True, False))
            first, last = map(self._disturbed, runs) if order else (nudged(1), nudged(1, rising=False))
            for item, picks in unsettled.items():
                picks.add(first[item], last[item], jumps(item, last[item], first[item]))
        if tied:  # selecting is exact, so moving these would only hide what is done at the tie
            self.still |= dict.fromkeys(self.replay.selected, np.ones((), bool))
        return answers | {
            item: picks.allowed(answers[item], shares=isinstance(item, str)) for item, picks in tied.items()
        }
