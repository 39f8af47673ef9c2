"""How far a layer's inputs can grow before a step inside it overflows, and spoils a result that would have fitted."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

import numpy as np

from layerdiff.cases.model.dtypes import HALF, PRECISIONS, Values
from layerdiff.judge.traced import MISFITS
from layerdiff.numerics.replay import Interpreter

from .magnitudes import largest
from .posing import Posed

HALVINGS = 11  # which find the factor to within 1%
LEAST = 2.0**-16


class InnerOverflow:
    """Only float16 is at risk. The overflow of x³ inside a tanh spoils nothing, and so does not count."""

    def __init__(self, replay: Interpreter, posed: Posed, still: Collection[str]) -> None:
        """The `still` tensors keep their size."""
        program, self._replay = replay.program, replay
        self._given = {program.inputs[name]: _wide(x.values, x.dtype) for name, x in posed.tensors.items()}
        for position, value in program.cotangents.items():
            dy = posed.cotangents[position]
            self._given[value] = _wide(dy.values, dy.dtype) if dy else np.zeros(program.shape(value))
        floats = (name for name, x in posed.tensors.items() if x.dtype in PRECISIONS and name not in still)
        self._growing = [program.inputs[name] for name in floats]
        self.reached = max((largest(self._given[value], masked=True) for value in self._growing), default=0.0)
        self._tried: dict[float, set[str]] = {}

    def factor(self, stage: str) -> float | None:
        """None if the inputs would overflow first."""
        if not self.reached:
            return None
        low, high = (LEAST, 1.0) if self.spoils(1.0, stage) else (1.0, HALF.largest / self.reached)
        # At the very end of the range a true result may no longer fit, and then says nothing.
        ladder = [high] if low < 1 else [min(4.0**n, high) for n in range(1, math.ceil(math.log(high, 4)) + 1)][:12]
        for rung in ladder:
            if self.spoils(rung, stage):
                return self._between(low, rung, stage)
            low = rung
        return None

    def spoils(self, factor: float, stage: str) -> bool:
        if factor not in self._tried:
            self._tried[factor] = self._spoilt(
                {**self._given, **{n: np.asarray(self._given[n] * factor) for n in self._growing}}
            )
        return stage in self._tried[factor]

    @np.errstate(all="ignore")
    def _spoilt(self, given: Mapping[int, Values]) -> set[str]:
        """The stages."""
        try:
            want, overflows = self._replay.exact(given)
            own = self._replay.overflowing(given) if overflows else {}
        except MISFITS:
            return set()
        stages = set()
        for item, got in own.items():
            size = np.abs(want[item].astype(float))
            fits = size < HALF.largest / 2  # a masked logit may round to -inf
            slack = HALF.eps * (size + size.max(initial=0, where=fits)) + HALF.quantum
            if (fits & ~(np.abs(got.astype(float) - want[item]) <= slack)).any():
                stages.add("forward" if isinstance(item, int) else "gradient")
        return stages

    def _between(self, low: float, high: float, stage: str) -> float:
        for _ in range(HALVINGS):
            if high < 1.005 * low:
                break
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.spoils(middle, stage) else (middle, high)
        return math.sqrt(low * high)


def _wide(x: Values, dtype: str) -> Values:
    return np.array(x, np.float64 if dtype in PRECISIONS else None, order="C")
