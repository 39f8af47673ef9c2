"""Run a recorded program in float64: exactly, with the noise of a dtype on each step, or just beside its kinks."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from random import Random

import numpy as np

from layerdiff.adapters.program import Kind, RecordedProgram, Step
from layerdiff.cases.declare.catalogue import Item
from layerdiff.cases.model.dtypes import DOUBLE, PRECISIONS, SINGLE, Precision, Values, round_to

from .long_sums import lines_of_product, lines_of_sum
from .masks import anywhere, as_array, finite
from .noise import Arithmetic

Given = Mapping[int, Values]  # the inputs and cotangents, by their numbers
Results = dict[Item, Values]
Compute = Callable[[Step, list[Values]], Sequence[Values]]

_CHOOSING = (Kind.KINK, Kind.RANK)
_WITHOUT_ERROR = (Kind.EXACT, Kind.WRITE, *_CHOOSING)
NUDGE = 1e-9  # of a value. It is far below a rounding to float32, and float64 still tells a million such steps apart.
_BESIDE_ZERO = 1e-140


class Interpreter:
    def __init__(self, program: RecordedProgram, send: Callable[[Values], Values] | None = None) -> None:
        """`send` puts an array on the device where the steps are to run."""
        self.program, self.peak = program, program.peak
        self._writes = any(step.kind is Kind.WRITE for step in program.steps)
        self._send = None if self._writes else send  # a step on the host would write to a copy
        last = {value: position for position, step in enumerate(program.steps) for value in step.operands}
        self._spent: list[list[int]] = [[] for _ in program.steps]  # the values that no later step reads
        for value in last.keys() - set(program.results.values()):
            self._spent[last[value]].append(value)

    def has(self, kind: Kind) -> bool:
        return any(step.kind is kind and step.varies for step in self.program.steps)

    @cached_property
    def picks(self) -> bool:
        """Whether it matters which of some tied elements is picked, as it does not in the maximum of a softmax."""
        ranks = [step for step in self.program.steps if step.kind is Kind.RANK and step.varies]
        read = {value for step in self.program.steps for value in step.operands} | set(self.program.results.values())
        positions = {value for step in ranks for value in step.results if "int" in self.program.types[value].dtype}
        routes = any(len(step.operands) > 1 for step in ranks)  # as a pool's backward pass does
        return bool(positions & read) or routes or (bool(ranks) and self.has(Kind.KINK))

    @cached_property
    def selected(self) -> list[str]:
        """The inputs that reach a choice as they are."""
        return [name for name, value in self.program.inputs.items() if value in self._watched]

    def plain(self, given: Given) -> Results:
        return self._run(given, lambda step, operands: step.run(*operands))

    def exact(self, given: Given) -> tuple[Results, bool]:
        """The results, and whether a step overflows the dtype that the function itself keeps it in."""
        overflows = False

        def compute(step: Step, operands: list[Values]) -> Sequence[Values]:
            nonlocal overflows
            results = step.run(*operands)
            if step.varies and step.kind not in _WITHOUT_ERROR and not overflows:
                overflows = _overflows(results[0], operands, self._precision(step.results[0]))
            return results

        return self._run(given, compute), overflows

    def overflowing(self, given: Given) -> Results:
        """Exact, except that a step which overflows its dtype gives an infinity."""

        def compute(step: Step, operands: list[Values]) -> Sequence[Values]:
            results = list(step.run(*operands))
            if step.varies and step.kind not in _WITHOUT_ERROR and (y := results[0]).dtype.kind == "f":
                large = np.abs(y) > self._precision(step.results[0]).largest
                results[0] = self._kept(y, np.where(large, y * np.inf, y)) if anywhere(large) else y
            return results

        return self._run(given, compute)

    def noisy(self, given: Given, arithmetic: Arithmetic, exact: Given | None = None) -> Results:
        """With `exact`, the inputs before they were moved, it is a trial of the standard algorithms.

        Those recompute a value, or get it by another route, as flash attention does its probabilities. So each step
        that reads a value gets that value's error with signs of its own, and errors no longer cancel.
        """
        noise = _Noise(self, arithmetic, textbook=exact is not None)
        given = {value: noise.stored(value, x) for value, x in given.items()}
        return self._run(given, noise.compute, exact, noise.apart)

    def nudged(self, given: Given, side: float, rising: bool, order: int = 0) -> Results:
        """With every value that a choice looks at moved to one side: the later elements further, if `rising`.

        Order 0 is that of the elements' positions, and each other one is a shuffle.
        """

        def moved(value: int, x: Values) -> Values:
            if value not in self._watched or x.dtype.kind != "f":
                return x
            ramp = np.random.default_rng(order).random(x.size) if order else np.linspace(0, 1, x.size)
            ramp = (ramp if rising else 1 - ramp).reshape(x.shape)
            share = side * (1 + ramp + 2 * value / len(self.program.types))
            return self._kept(x, x + share * (np.abs(finite(x)) * NUDGE + _BESIDE_ZERO))

        def compute(step: Step, operands: list[Values]) -> Sequence[Values]:
            results = step.run(*operands)
            if not step.varies or step.kind in _WITHOUT_ERROR:
                return results
            return [moved(value, y) for value, y in zip(step.results, results, strict=True)]

        return self._run({value: moved(value, np.array(x)) for value, x in given.items()}, compute)

    def with_constants_rounded(self, given: Given, eps: float, trial: int) -> Results:
        """Each step that takes a constant is off by one rounding, the same way in all its elements."""
        random = Random(trial)

        def compute(step: Step, operands: list[Values]) -> Sequence[Values]:
            results = step.run(*operands)
            if step.kind not in (Kind.ROUNDED, Kind.ADD) or sum(x in self._varying for x in step.operands) != 1:
                return results
            side = (1, -1)[trial] if trial < 2 else random.choice((1, -1))
            return [self._kept(y, y * (1 + side * eps / 2)) for y in results]

        return self._run(given, compute)

    @cached_property
    def _varying(self) -> set[int]:
        computed = {value for step in self.program.steps if step.varies for value in step.results}
        return {*computed, *self.program.inputs.values(), *self.program.cotangents.values()}

    @cached_property
    def _watched(self) -> set[int]:
        """The values that reach a choice without being rounded again."""
        watched: set[int] = set()
        for step in reversed(self.program.steps):
            passes_on = step.kind in _WITHOUT_ERROR and not watched.isdisjoint(step.results)
            if step.varies and (step.kind in _CHOOSING or passes_on):
                watched.update(step.operands)
        return watched

    def _precision(self, value: int) -> Precision:
        dtype = self.program.types[value].dtype
        return PRECISIONS.get(dtype, SINGLE if dtype == "complex64" else DOUBLE)

    def _kept(self, own: Values, new: Values) -> Values:
        """A later write reaches a value's views only if it stays in the memory that the step gave it."""
        if not self._writes:
            return as_array(new)
        own[...] = new
        return own

    @np.errstate(all="ignore")
    def _run(
        self,
        given: Given,
        compute: Compute,
        exact: Given | None = None,
        apart: Callable[[Values, Values], Values] | None = None,
    ) -> Results:
        """With `exact` inputs, an exact run goes alongside."""

        def start(inputs: Given) -> dict[int, Values]:
            values = {**self.program.constants, **inputs}
            if self._send:
                return {value: self._send(x) for value, x in values.items()}
            return {value: x.copy() for value, x in values.items()} if self._writes else values

        values, true = start(given), None if exact is None else start(exact)
        for step, spent in zip(self.program.steps, self._spent, strict=True):
            operands = [values[value] for value in step.operands]
            if true is not None and apart:
                right = [true[value] for value in step.operands]
                if step.varies and step.kind not in _WITHOUT_ERROR:
                    operands = [apart(x, y) for x, y in zip(operands, right, strict=True)]
                true.update(zip(step.results, step.run(*right), strict=True))
                del right
                for value in spent:
                    del true[value]
            for value in spent:
                del values[value]
            values.update(zip(step.results, compute(step, operands), strict=True))
            del operands
        return {item: np.asarray(values[value]) for item, value in self.program.results.items()}


class _Noise:
    """Of one trial."""

    def __init__(self, replay: Interpreter, arithmetic: Arithmetic, *, textbook: bool) -> None:
        self.replay, self.arithmetic, self.textbook = replay, arithmetic, textbook
        self._terms: dict[int, int] = {}  # of the values that are matrix products

    def stored(self, value: int, x: Values) -> Values:
        """A cotangent is kept in its output's dtype, which may be narrower than the case's."""
        own = self.replay._precision(value)
        return as_array(self.arithmetic.in_precision(own).round(x.copy())) if self._coarser(own) else x

    def apart(self, moved: Values, true: Values) -> Values:
        if moved.dtype.kind != "f" or moved.shape != true.shape:
            return moved
        return self.arithmetic.flipped(moved, true)

    def compute(self, step: Step, operands: list[Values]) -> Sequence[Values]:
        results = step.run(*operands)
        if step.kind not in _WITHOUT_ERROR:  # a cast or a sum over no axis gives its operand back
            results = [y.copy() if any(np.may_share_memory(y, x) for x in operands) else y for y in results]
        else:
            if step.operands and step.operands[0] in self._terms:
                self._terms[step.results[0]] = self._terms[step.operands[0]]
            return results
        sums = self._sums(step, operands)
        return [
            self.replay._kept(y, self._disturbed(step, operands, value, y, *own)) if y.dtype.kind in "fc" else y
            for value, y, own in zip(step.results, results, sums, strict=True)
        ]

    def _coarser(self, own: Precision) -> bool:
        return own.narrow and own.digits < self.arithmetic.precision.digits

    def _sums(self, step: Step, operands: list[Values]) -> Sequence[tuple[Values | None, Values | int]]:
        """For each result, the total size and the number of its terms."""
        if step.kind not in (Kind.REDUCE, Kind.PRODUCT, Kind.SUM):
            return [(None, 0)] * len(step.results)

        def of(change: Callable[[Values], Values]) -> list[Values]:
            changed = (as_array(change(x)) if x.dtype.kind in "fc" else x for x in operands)
            return [np.real(y) for y in step.run(*changed)]

        magnitudes, shape = of(_sizes), operands[0].shape
        if step.kind is Kind.SUM and not step.terms:
            return list(zip(magnitudes, of(lambda x: np.asarray(x != 0, x.dtype)), strict=True))
        count = shape[-1] if step.kind is Kind.PRODUCT else step.terms or math.prod(shape[i] for i in step.axes)
        return [(magnitude, count) for magnitude in magnitudes]

    def _disturbed(
        self, step: Step, operands: list[Values], value: int, y: Values, magnitude: Values | None, count: Values | int
    ) -> Values:
        own = self.replay._precision(value)
        # A kernel may work in the case's dtype where the reference widens. Its constants have no such excuse.
        arithmetic = self.arithmetic if step.varies and not self._coarser(own) else self.arithmetic.in_precision(own)
        if y.dtype.kind == "c":
            size = np.abs(y) if magnitude is None else magnitude * count
            return np.asarray(y + size * arithmetic.precision.eps * (arithmetic.noise(y) + 1j * arithmetic.noise(y)))
        true = y if step.varies else y.copy()
        if magnitude is not None:
            moved = arithmetic.sum(y, magnitude, count, _lines(step, operands))
            if step.kind is Kind.PRODUCT:
                self._terms[value] = int(count)
        else:
            moved = arithmetic.round(self._before_rounding(step, operands, y, arithmetic))
        return as_array(moved if step.varies else np.where(round_to(np.asarray(true), own.name) == true, true, moved))

    def _before_rounding(self, step: Step, operands: list[Values], y: Values, arithmetic: Arithmetic) -> Values:
        if step.kind is Kind.ADD and len(operands) == 2:
            counts = [self._terms.get(value, 0) for value in step.operands]
            for start, count in zip(operands, reversed(counts), strict=True):
                y = y + arithmetic.carried(start, count, y) if count else y
        if step.kind is Kind.NEAR_ONE and self.textbook:
            y = y + arithmetic.noise(y, arithmetic.precision.eps)
        return arithmetic.loosened(y) if step.kind in (Kind.LIBRARY, Kind.NEAR_ONE) else y


def _sizes(x: Values) -> Values:
    return np.abs(x) if x.dtype.kind == "f" else np.abs(x).astype(x.dtype)


def _lines(step: Step, operands: list[Values]) -> Callable[[int], Values] | None:
    if step.kind is Kind.REDUCE:
        return lambda turn: lines_of_sum(np.asarray(operands[0]), step.axes, turn)
    if step.kind is Kind.PRODUCT:
        return lambda turn: lines_of_product(np.asarray(operands[0]), np.asarray(operands[1]), turn)
    return None


def _overflows(y: Values, operands: list[Values], precision: Precision) -> bool:
    if y.dtype.kind != "f" or not y.size or max(y.max(), -y.min()) <= precision.largest:
        return False
    large = np.abs(y) > precision.largest
    if anywhere(large & np.isfinite(y)):
        return True
    # Not a mask that passes through, nor a pole, such as the logarithm of 0.
    return anywhere(large) and all(np.isfinite(x).all() and x.all() for x in operands)
