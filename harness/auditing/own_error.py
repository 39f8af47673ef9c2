"""Judge one layer on identical input: against the reference if it is one of the ops, and else against itself."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from layerdiff.adapters.call import Tensor
from layerdiff.adapters.failure import describe
from layerdiff.adapters.program import Kind, NotModelled, Step
from layerdiff.cases.declare.catalogue import OPS, Item, Op
from layerdiff.cases.model.case import coarsest
from layerdiff.cases.model.dtypes import PRECISIONS, Values
from layerdiff.examples.against import recorded_op
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.grading import LOST_DIGITS
from layerdiff.judge.traced import MISFITS
from layerdiff.judge.values import judge_values
from layerdiff.judge.verdict import Mismatch
from layerdiff.models.layers import Layer
from layerdiff.numerics.masks import finite
from layerdiff.numerics.replay import Interpreter

from .magnitudes import is_mask, norm, relative_error
from .posing import Posed, Poser, Unjudged
from .sampling import MOST, SAMPLE, cost_of, fewer_rows, samples

REFERENCE, ITSELF = "the reference", "itself"


class OnlyMoves(Exception):
    """The operations round nothing, so they are no layer."""


@dataclass(frozen=True)
class Graded:
    """One output or gradient."""

    item: Item
    filled: FilledCase
    posed: Posed
    held_to: str
    error: float | None
    mismatch: Mismatch | None
    conclusive: bool

    @property
    def stage(self) -> str:
        return self.filled.stage(self.item)

    @property
    def got(self) -> Tensor:
        return self.posed.results[self.item]


class LayerJudge:
    def __init__(self, poser: Poser, layer: Layer) -> None:
        self.poser, self.layer = poser, layer
        roles = {name: poser.trace.values[number].role for number, name in poser.names(layer).items()}
        self.weights = {name for name, role in roles.items() if role in ("parameter", "state")}
        self._constants = {name for name, role in roles.items() if role == "constant"}
        self.note = ""

    def graded(self, posed: Posed) -> list[Graded]:
        """Raises Unjudged or OnlyMoves."""
        found = self._graded(posed)
        if any(one.mismatch and one.mismatch.major and not self._is_itself_in_16_bits(one) for one in found):
            # In the model's run, a write that no tracer sees may have come between.
            again = self.poser.run_alone(self.layer, posed)
            same = (
                np.array_equal(x.values, posed.results[item].values, equal_nan=True)
                for item, x in again.results.items()
                if item in posed.results
            )
            return found if all(same) else self._graded(again)
        return found

    def recorded(self, posed: Posed) -> Interpreter:
        """Raises Unjudged."""
        assert self.layer.function is not None
        try:
            return Interpreter(self.poser.opened.record(self.layer.function, posed.call, self.fixed(posed)))
        except NotModelled as error:
            raise Unjudged(f"there is no model of the rounding of {error}") from None
        except MemoryError:
            raise
        except Exception as error:
            raise Unjudged(f"its steps cannot be recorded ({describe(error)})") from None

    def fixed(self, posed: Posed) -> tuple[str, ...]:
        floats = {
            name: x for name, x in posed.tensors.items() if x.dtype in PRECISIONS and name not in posed.differentiate
        }
        return tuple(name for name, x in floats.items() if name in self._constants or is_mask(x.values))

    def _graded(self, posed: Posed) -> list[Graded]:
        """What the reference leaves, such as the one gradient of a query that is also the key, is held to itself."""
        if (call := self.layer.call) is None:
            return self._against_itself(posed)
        op = replace(OPS[call.op], ordinary=math.inf)
        parts = list(samples(op, as_op := self.poser.as_op(self.layer, posed, op.definition.tensors)))
        try:
            found = [one for part in parts if cost_of(op, part) <= MOST for one in _grades(op, part, REFERENCE)]
        except (ValueError, IndexError) as error:
            self.note = f"the reference of {op.name} does not take this call ({error})"
            return self._against_itself(posed)
        summed = sum(one.plus is not None for one in call.tensors.values())
        gradients = sum(isinstance(item, str) for item in posed.results)
        if len(as_op.differentiate) + summed >= gradients and all(cost_of(op, part) <= MOST for part in parts):
            return found
        try:
            return found + self._against_itself(posed)
        except Unjudged as error:
            self.note = f"some of its results were left out, since {error}"
            return found

    def _against_itself(self, posed: Posed) -> list[Graded]:
        part = fewer_rows(posed, self.weights, 2 * SAMPLE, self._runs)
        if part.size > 2 * MOST:
            raise Unjudged(f"it has {part.size:,} elements, and does not run on fewer rows")
        part = part if part is posed else self.poser.run_alone(self.layer, part)
        replay = self.recorded(part)
        if all(step.kind in (Kind.EXACT, Kind.WRITE) for step in _forward_steps(replay)) and not self.layer.call:
            raise OnlyMoves
        if replay.peak > 2 * MOST:
            raise Unjudged(f"a step of it has {replay.peak:,} elements, and it does not run on fewer rows")
        indices = tuple(name for name, x in part.tensors.items() if x.dtype not in PRECISIONS)
        op = recorded_op(self.layer.op, part.tensors, indices, lambda case: replay)
        try:
            return list(_grades(replace(op, shown=self.fixed(part), ordinary=math.inf), part, ITSELF))
        except MISFITS as error:
            raise Unjudged(f"it cannot be run in float64 ({error})") from None

    def _runs(self, posed: Posed) -> bool:
        try:
            results = self.poser.run_alone(self.layer, posed).results
        except Unjudged:
            return False
        return all(
            x.values.shape == posed.results[item].values.shape for item, x in results.items() if item in posed.results
        )

    @staticmethod
    def _is_itself_in_16_bits(one: Graded) -> bool:
        return one.held_to == ITSELF and one.filled.precision.narrow


def _forward_steps(replay: Interpreter) -> Iterator[Step]:
    last = max(replay.program.outputs)
    return (step for step in replay.program.steps if step.results[0] <= last)


def _grades(op: Op, posed: Posed, held_to: str) -> Iterator[Graded]:
    """A layer may work in any dtype that it takes or gives, as under autocast. Raises ValueError if the op refuses."""
    dtypes = {x.dtype for x in (*posed.tensors.values(), *posed.results.values(), *filter(None, posed.cotangents))}
    filled = FilledCase(op, posed.case(op.name), coarsest({*dtypes, posed.compute} & PRECISIONS.keys())).validated()
    pulled = zip(posed.cotangents, filled.inputs.stored_cotangents, strict=False)
    if filled.inputs.undefined and not all(np.array_equal(a.values, b.values) for a, b in pulled if a and b):
        raise ValueError("a gradient passes through outputs that have no one right value")
    for item, got in posed.results.items():
        if (answer := filled.expectation.answers.get(item)) is None or got.dtype not in PRECISIONS:
            continue
        if got.values.shape != answer.want.shape:
            raise ValueError(f"it gives the shape {answer.want.shape}, not {got.values.shape}")
        if verdict := judge_values(filled, item, got, "firm"):
            error = _error(filled, item, got.values, passed=verdict.mismatch is None)
            yield Graded(item, filled, posed, held_to, error, verdict.mismatch, verdict.conclusive)


def _error(filled: FilledCase, item: Item, got: Values, *, passed: bool) -> float | None:
    """None for a gradient that is zero but for the rounding of its inputs, as that of attention's key bias is."""
    answer, precision = filled.expectation.answers[item], filled.precision
    nearest = answer.want if answer.low is answer.high else np.clip(got, answer.low, answer.high)
    error = relative_error(got, np.where(answer.free, np.nan, np.where(np.isnan(nearest), answer.want, nearest)))
    if passed and isinstance(item, str) and (error or 0) > LOST_DIGITS * precision.eps and not filled.huge:
        spread = norm(finite(filled.bounds.at(item, "problem", 2)))
        if spread > max(norm(finite(got - answer.want)), LOST_DIGITS * norm(filled.bounds.at(item, "problem", 0))):
            return None
    return error
