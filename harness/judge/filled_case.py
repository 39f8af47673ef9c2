"""A case with its values. What is right for it is computed when that is first asked for, and once for all targets."""

from __future__ import annotations

import copy
from dataclasses import replace

from layerdiff.adapters.call import Call, Observation, Stage, Tensor
from layerdiff.cases.declare.catalogue import Item, Op
from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import FLOAT8, INTEGER, SINGLE, Precision, Values
from layerdiff.cases.model.ways import SHAPED

from .bounds import Bounds
from .expectation import Expectation
from .huge import RunningSpread
from .inputs import Inputs
from .traced import TracedExpectation
from .trades import FastAlgorithm


class FilledCase:
    """With a `precision`, it is held to that dtype's bounds. `noise` is the draw of a random layer."""

    def __init__(self, op: Op, case: Case, precision: Precision | None = None, noise: Values | None = None) -> None:
        self.op, self.case = op, case
        self.inputs = Inputs(op, case, precision)
        self.precision = self.inputs.precision
        self.integer = op.dtype(case) == INTEGER and not op.discrete
        # If not, a framework may refuse it. An example's dtypes are the very ones that its kernel is meant for.
        apart = op.unquantized if op.dtype(case) in FLOAT8 else ()
        floats = case.given_floats & {spec.dtype for name, spec in case.tensors.items() if name not in apart}
        self.uniform = (len(floats) <= 1 or op.outline is not None) and not self.integer
        self.random = op.draws(case.options)
        self._noise = noise
        # Not `cached_property`, whose lock in Python 3.11 would let only one thread evaluate a reference at a time.
        self._expectation: Expectation | None = None
        self._bounds: Bounds | None = None
        self._spread: RunningSpread | None = None
        self._held: dict[Precision, FilledCase] = {}
        self._fast: dict[str, FastAlgorithm] = {}

    @property
    def expectation(self) -> Expectation:
        """Raises ValueError if the case is not valid for the op."""
        if self._expectation is None:
            self._expectation = (
                TracedExpectation(self.inputs) if self.op.program else Expectation(self.inputs, self._noise)
            )
        return self._expectation

    @property
    def bounds(self) -> Bounds:
        self._bounds = self._bounds or Bounds(self.expectation)
        return self._bounds

    @property
    def in_single(self) -> FilledCase:
        """The same case, held only to the bounds of single precision."""
        return self.held_to(SINGLE)

    def held_to(self, precision: Precision) -> FilledCase:
        if precision not in self._held:
            self._held[precision] = FilledCase(self.op, self.case, precision)
        return self._held[precision]

    @property
    def huge(self) -> bool:
        return self.expectation.huge

    @property
    def spread(self) -> RunningSpread:
        """What a huge case has in place of the bounds' tiers."""
        self._spread = self._spread or RunningSpread(self.bounds)
        return self._spread

    def fast(self, trade: str) -> FastAlgorithm:
        if trade not in self._fast:
            self._fast[trade] = FastAlgorithm(trade, self.expectation)
        return self._fast[trade]

    def validated(self) -> FilledCase:
        """Itself, once the reference has taken it. Raises ValueError if that refuses it."""
        if self.expectation.refusal:
            raise ValueError(self.expectation.refusal)
        return self

    def call(self, api: str, infer: bool = False) -> Call:
        call = self.inputs.call(api, infer)
        if call.kind_of_way not in SHAPED:
            return call
        return replace(call, outputs=tuple(y.shape for i, y in self.expectation.want.items() if isinstance(i, int)))

    def stage(self, item: Item) -> Stage:
        return self.inputs.stage(item)

    def results(self, observation: Observation) -> dict[Item, Tensor | None]:
        return self.expectation.results(observation)

    def of_call(self, case: Case) -> FilledCase:
        """The same values in another kind of call or in other layouts, with the work that has been done on them."""
        other = copy.copy(self)
        other.case, other.inputs, other._bounds, other._held = case, self.inputs.of_call(case), self.bounds, {}
        other._expectation = self.expectation.of_call(other.inputs)
        return other


def if_valid(op: Op, case: Case, precision: Precision | None = None) -> FilledCase | None:
    try:
        return FilledCase(op, case, precision).validated()
    except ValueError:
        return None
