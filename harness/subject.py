"""A subject: one function under test, in a worker or in this process."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from .adapters.call import Call, Calls, Observation
from .adapters.chain import JOIN
from .adapters.driver import forward_only
from .adapters.registry import ADAPTERS, X64_MODE
from .cases.case import FIRST, Case
from .judge import Judge
from .reports.run import TargetRecord

Run = Callable[[Call], Observation]
# What a twin is compared on, by what it costs: every case, or some with mixed dtypes, or only some that are refused.
Compared = Literal["all", "mixed", "refused"]
FRESH_DRAWS = "fresh draws"  # what a function does not promise if it is pure, or its seed is fixed
WHERE = {
    "mode": "in eager mode",
    "device": "on the CPU",
    "kernels": "with the default kernels",
    "placement": "on the first device",
    "mixed precision": "without mixed precision",
}


@dataclass(frozen=True, eq=False)
class Twin:
    """The same function, run in a plainer way."""

    cause: str  # what differs, as in WHERE
    target: TargetRecord
    run: Run
    compared: Compared = "mixed"


@dataclass(frozen=True, eq=False)
class Subject:
    target: TargetRecord
    api: str
    run: Run
    baselines: tuple[Twin, ...] = ()
    fused: bool = False  # whether it runs a chain as one function, whose links cannot be run alone
    # Higher derivatives, of which only the first clear failure is then worth its time, and FRESH_DRAWS.
    unpromised: Collection[str] = ()
    run_ahead: Callable[[Sequence[Call]], list[Observation]] | None = None  # runs the first few of several calls
    run_all: Callable[[Calls], Observation] | None = None
    announce: Callable[[Judge], None] = lambda judge: None  # is told whose calls come next

    @property
    def compiles(self) -> bool:
        """Whether a new signature costs far more than new values. Eager jax compiles each of its steps."""
        return self.target.mode == "compiled" or self.by_types or ADAPTERS[self.target.adapter].engine == "jax"

    @property
    def by_types(self) -> bool:
        """Whether it compiles for new ranks and dtypes, but not for new lengths."""
        return in_julia(self.target)

    @property
    def slow(self) -> bool:
        return compiles_slowly(self.target)

    def observe(self, judge: Judge, infer: bool = False) -> Observation:
        self.announce(judge)
        return self.run(judge.expectation.call(self.api, infer and not judge.case.derivative))

    def observe_ahead(self, judges: Sequence[Judge]) -> list[Observation]:
        """Of the first few, or of none, where one at a time is as fast."""
        return self.run_ahead([judge.expectation.call(self.api) for judge in judges]) if self.run_ahead else []

    def twins(self, case: Case) -> tuple[Twin, ...]:
        def without(cause: str, compared: Compared, **changes: Any) -> Twin:
            return Twin(cause, self.target, lambda call: self.run(replace(call, **changes)), compared)

        own = []
        if case.placement != FIRST and len(self.target.devices) > 1:
            own.append(without("placement", "mixed", placement=FIRST))
        if case.compute:
            own.append(without("mixed precision", "refused", compute=""))
        return *own, *self.baselines

    def stock(self, judge: Judge) -> Observation | None:
        """The forward pass of a float64 Keras layer, without the setting that its target makes to keep float64."""
        overruled = self.target.adapter in ("keras-jax", "keras-torch") and X64_MODE not in self.target.env
        if not (overruled and self.api.startswith("keras.layers.") and judge.case.floats == {"float64"}):
            return None
        return self.run(replace(forward_only(judge.expectation.call(self.api)), stock=True))

    def part(self, numbers: Sequence[int]) -> Subject:
        """Of a chain, these links alone."""
        return replace(self, api=JOIN.join(self.api.split(JOIN)[number - 1] for number in numbers))


def compiles_slowly(target: TargetRecord) -> bool:
    """Whether a new signature, or a new layout, costs seconds of a C++ compiler."""
    return target.mode == "compiled" and ADAPTERS[target.adapter].engine == "torch"


def in_julia(target: TargetRecord) -> bool:
    return ADAPTERS[target.adapter].language == "julia"
