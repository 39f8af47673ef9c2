"""A layer of the original in float64: exactly, with typical rounding, with the worst, or with a step changed."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from layerdiff.adapters.call import Call
from layerdiff.adapters.models.trace import Trace
from layerdiff.adapters.program import Kind, RecordedProgram, Step
from layerdiff.cases.model.dtypes import Values
from layerdiff.judge.traced import MISFITS
from layerdiff.models.layers import Layer
from layerdiff.models.opening import OpenModel
from layerdiff.numerics.masks import finite
from layerdiff.numerics.noise import Arithmetic
from layerdiff.numerics.replay import Interpreter

from .closeness import apart, rms
from .layouts import sample

Edit = Callable[[Step, list[Values]], Sequence[Values] | None]  # a step's results, or None to leave it as it is
Item = int | str

SUMS = (Kind.REDUCE, Kind.PRODUCT, Kind.SUM)
ROUNDING = (Kind.ROUNDED, Kind.ADD, Kind.LIBRARY, Kind.NEAR_ONE, *SUMS)
STEP_COST = 10_000  # of a step beside its elements


@dataclass(frozen=True)
class Reckoning:
    """How one copy of the values is computed. With no arithmetic and no nudge it is exact."""

    arithmetic: Arithmetic | None = None
    worst: bool = False  # the noise of the derived bound, in place of what is typical
    nudge: tuple[float, bool] | None = None

    def moved(self, x: Values) -> Values:
        """The port may have rounded it again before it went on."""
        if self.arithmetic is None or x.dtype.kind != "f" or whole(x):
            return x
        if self.worst:
            return np.asarray(self.arithmetic.move(x))
        return np.asarray(x * (1 + self.arithmetic.noise(x, self.arithmetic.precision.eps / 2)))


EXACT = Reckoning()


def whole(x: Values) -> bool:
    """Whether it holds only whole numbers, as masks and positions do, which no step has rounded."""
    some = x.flat[sample(x.size, 16)]
    return bool((some == np.rint(some)).all() and (x == np.rint(x)).all())


def wide(x: Values) -> Values:
    return np.require(x, np.float64 if x.dtype.kind == "f" else None, ["C", "W"])


def called(step: Step) -> str:
    """Such as "rsqrt", in every framework."""
    return (step.name.split(".")[1] if "." in step.name else step.name).lower()


class Formula(Interpreter):
    """`given` are the program's numbers of its operands, and `items` name its results."""

    def __init__(self, program: RecordedProgram, given: Sequence[int | None], items: Sequence[Item]) -> None:
        super().__init__(program)
        self.given, self.items = given, items

    @cached_property
    def only_moves(self) -> bool:
        return all(step.kind in (Kind.EXACT, Kind.WRITE) or _is_cast(step) for step in self.program.steps)

    @cached_property
    def names(self) -> set[str]:
        return {called(step) for step in self.program.steps}

    @cached_property
    def cost(self) -> int:
        return self.program.work + STEP_COST * len(self.program.steps)

    def run(
        self, operands: list[Values], way: Reckoning, exact: list[Values], edit: Edit | None, memo: Any
    ) -> list[Values]:
        """`memo` is a dict that the copies of one call share."""
        given = self._numbered(operands)

        def step_results(step: Step, operands: list[Values]) -> Sequence[Values]:
            return (edit and edit(step, operands)) or step.run(*operands)

        if way.nudge:
            results = self.nudged(given, *way.nudge)
        elif way.arithmetic is None:
            results = self._run(given, step_results)
        elif way.worst:
            results = self.noisy(given, way.arithmetic, self._numbered(exact) if way.arithmetic.trial % 2 else None)
        else:
            results = self._run(given, _Typical(self, step_results, way.arithmetic, memo).compute)
        return [results[item] if item in results else self._zeros(item) for item in self.items]

    def _numbered(self, operands: list[Values]) -> dict[int, Values]:
        given = {value: x for value, x in zip(self.given, operands, strict=True) if value is not None}
        unused = (value for value in self.program.cotangents.values() if value not in given)
        return given | {value: np.zeros(self.program.shape(value)) for value in unused}

    def _zeros(self, item: Item) -> Values:
        return np.zeros(self.program.shape(self.program.inputs[str(item)]))


class _Typical:
    """Each step is off by up to one rounding, and the roundings of a sum add up like a random walk."""

    def __init__(self, formula: Formula, plain: Edit, arithmetic: Arithmetic, memo: dict[Any, Any]) -> None:
        self.formula, self.plain, self.arithmetic, self.memo = formula, plain, arithmetic, memo

    def compute(self, step: Step, operands: list[Values]) -> Sequence[Values]:
        results = list(self.plain(step, operands) or ())
        if step.kind in ROUNDING:
            for index, y in enumerate(results):
                if y.dtype.kind == "f" and y.size and not whole(y):
                    error = self._error(step, operands, index, y) * self.arithmetic.noise(y)
                    error += y
                    own = y.copy() if any(np.may_share_memory(y, x) for x in operands) else y
                    results[index] = self.formula._kept(own, error)
        return results

    def _error(self, step: Step, operands: list[Values], index: int, y: Values) -> Values:
        precision = self.arithmetic.precision
        if step.kind not in SUMS:
            loose = step.kind in (Kind.LIBRARY, Kind.NEAR_ONE) and not precision.narrow
            # Vector libraries take erf as 1 - erfc, so its error does not shrink with it.
            size = np.abs(finite(y)) + (loose and called(step) == "erf")
            return np.asarray(size * (precision.eps if loose else precision.eps / 2))
        if (step.results, index) not in self.memo:
            squares = self._of(np.square, step, operands)[index]
            size = np.sqrt(np.maximum(finite(np.real(squares)), np.square(finite(y))))
            walk = precision.accumulator.eps * math.sqrt(self._terms(step, operands, index)) / 4
            self.memo[step.results, index] = size * (precision.eps / 2 + walk)
        return np.asarray(self.memo[step.results, index])

    def _terms(self, step: Step, operands: list[Values], index: int) -> float:
        if step.kind is Kind.PRODUCT:
            return int(operands[0].shape[-1])
        if step.kind is Kind.REDUCE:
            return math.prod(operands[0].shape[axis] for axis in step.axes)
        return step.terms or float(np.abs(finite(self._of(np.ones_like, step, operands)[index])).max())

    def _of(self, change: Callable[[Values], Values], step: Step, operands: list[Values]) -> Sequence[Values]:
        return self.plain(step, [np.asarray(change(x)) if x.dtype.kind == "f" else x for x in operands]) or ()


class AsSeen(Formula):
    """It gives what it gave in the original's own run, and is taken to pass on the error of its input as it is."""

    def __init__(self, trace: Trace, layer: Layer, why: str) -> None:
        program = RecordedProgram()
        program.outputs = [program.value("float64", trace.values[number].shape) for number in layer.outputs]
        super().__init__(program, (), ())
        self.trace, self.layer, self.why = trace, layer, why
        self.only_moves = False

    def run(
        self, operands: list[Values], way: Reckoning, exact: list[Values], edit: Edit | None, memo: Any
    ) -> list[Values]:
        results = [wide(self.trace.values[number].read()) for number in self.layer.outputs]
        if way.arithmetic is None:
            return results
        pairs = ((self.trace.values[n], x) for n, x in zip(self.layer.inputs, operands, strict=True))
        off = max((apart(value.read(), x) for value, x in pairs if value.is_float and value.size), default=0)
        share, noise = 2 * (off + way.arithmetic.precision.eps), way.arithmetic.noise

        def moved(y: Values) -> Values:
            terms = math.sqrt(max(y.shape[-1:], default=1)) if way.worst else 1
            return np.asarray(y + share * terms * (np.abs(finite(y)) + rms(finite(y))) * noise(y))

        return [moved(y) if y.dtype.kind == "f" else y for y in results]


def recorded(original: OpenModel, trace: Trace, layer: Layer, differentiate: Sequence[int] = ()) -> RecordedProgram:
    """Raises NotModelled. Its inputs are named after their values' numbers."""
    assert layer.function is not None
    tensors = {str(number): trace.values[number].tensor() for number in layer.inputs}
    wanted = tuple(map(str, differentiate))
    fixed = tuple(name for name, x in tensors.items() if name not in wanted and x.values.size and whole(x.values))
    return original.record(layer.function, Call(layer.op, layer.op, tensors, {}, wanted), fixed)


def one_step(name: str, kind: Kind, function: Callable[..., Values], shape: Sequence[int], count: int) -> Formula:
    """A function of so many arrays of one shape."""
    program = RecordedProgram()
    operands = [program.value("float64", shape) for _ in range(count)]
    program.outputs = [program.value("float64", shape)]
    program.steps = [Step(name, kind, lambda *xs: [np.asarray(function(*xs))], (*operands,), (*program.outputs,), True)]
    return Formula(program, operands, [0])


def attempt(formula: Formula, run: Callable[[], list[Values]], instead: Callable[[], list[Values]]) -> list[Values]:
    """A layer that branches on its values may refuse others than it was recorded with."""
    try:
        return run()
    except MISFITS:
        if not formula.program.by_values:
            raise
        return instead()


def _is_cast(step: Step) -> bool:
    return step.kind is Kind.ROUNDED and called(step) in ("_to_copy", "convert_element_type", "cast")
