"""A subject: one function under test, in a worker or in this process."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from layerdiff.adapters.call import Call, Calls, Observation
from layerdiff.adapters.capabilities import Capabilities
from layerdiff.adapters.chain import JOIN
from layerdiff.adapters.discovery.adapter import Adapter
from layerdiff.adapters.discovery.registry import ADAPTERS
from layerdiff.adapters.drivers.driver import forward_only
from layerdiff.cases.generate.strategies import stable_seed
from layerdiff.cases.model.case import FIRST, Case
from layerdiff.cases.model.ways import Way
from layerdiff.effort import EIGHTHS
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reports.model.causes import Cause
from layerdiff.reports.model.run import TargetRecord

Observe = Callable[[Call], Observation]
# What a twin is compared on, by what it costs: every case, or some with mixed dtypes, or only some that are refused.
Compared = Literal["all", "mixed", "refused"]
FRESH_DRAWS = "fresh draws"  # what a function does not promise if it is pure, or its seed is fixed
SAME_BITS = "same bits"  # and what it does not promise if its threads may add in any order


@dataclass(frozen=True, eq=False)
class Twin:
    """The same function, run in a plainer way."""

    cause: Cause  # what differs
    target: TargetRecord
    run: Observe
    compared: Compared = "mixed"


@dataclass(frozen=True, eq=False)
class Subject:
    target: TargetRecord
    api: str
    run: Observe
    baselines: tuple[Twin, ...] = ()
    fused: bool = False  # whether it runs a chain as one function, whose links cannot be run alone
    # Higher derivatives, of which only the first clear failure is then worth its time, FRESH_DRAWS and SAME_BITS.
    unpromised: Collection[str] = ()
    run_ahead: Callable[[Sequence[Call]], list[Observation]] | None = None  # runs the first few of several calls
    run_all: Callable[[Calls], Observation] | None = None
    announce: Callable[[FilledCase], None] = lambda filled: None  # is told whose calls come next
    declared: Capabilities | None = None  # in place of its adapter's
    run_reference: Observe | None = None  # the user's own, as its framework runs it
    own: bool = False  # whether it is a user's own kernel, and not a framework's
    screening: bool = False  # whether it is another's `screen`

    @property
    def adapter(self) -> Adapter:
        return ADAPTERS[self.target.adapter]

    @property
    def capabilities(self) -> Capabilities:
        return self.declared or capabilities_of(self.target)

    @property
    def compiles(self) -> bool:
        """Whether a new signature costs far more than new values."""
        return self.capabilities.compiles != "never"

    @property
    def by_types(self) -> bool:
        """Whether it compiles for new ranks and dtypes, but not for new lengths."""
        return self.capabilities.compiles == "types"

    @property
    def slow(self) -> bool:
        """Whether a new signature, or a new layout, costs seconds."""
        return self.capabilities.compiles == "slowly"

    @property
    def repeats_exactly(self) -> bool:
        """Whether a second call must give the same bits. No framework promises that of a GPU, by default."""
        return self.target.device == "cpu" and SAME_BITS not in self.unpromised

    @cached_property
    def screen(self) -> Subject:
        """The same with a cheaper compilation, if it has one. What fails there must be confirmed on this one."""
        if self.screening or self.own or not self.capabilities.screens or self.target.device != "cpu":
            return self
        ahead = self.run_ahead
        return replace(
            self,
            run=lambda call: self.run(replace(call, screen=True)),
            run_ahead=ahead and (lambda calls: ahead([replace(call, screen=True) for call in calls])),
            run_all=None,
            screening=True,
        )

    def sampled(self, case: Case, real: int) -> Subject:
        """Itself for so many signatures in `EIGHTHS`, and else its screen. Each has the same lot in every run."""
        if real >= EIGHTHS or self.screen is self or Way.of(case.way).slices > Way.slices:
            return self
        signature = case.op, [(spec.shape, spec.dtype) for spec in case.tensors.values()], sorted(case.options)
        return self if stable_seed(signature) % EIGHTHS < real else self.screen

    def observe(self, filled: FilledCase, infer: bool = False) -> Observation:
        self.announce(filled)
        return self.run(filled.call(self.api, infer and not filled.case.derivative))

    def observe_ahead(self, filled_cases: Sequence[FilledCase]) -> list[Observation]:
        """Of the first few, or of none, where one at a time is as fast."""
        return self.run_ahead([filled.call(self.api) for filled in filled_cases]) if self.run_ahead else []

    def twins(self, case: Case) -> tuple[Twin, ...]:
        def without(cause: Cause, compared: Compared, **changes: Any) -> Twin:
            return Twin(cause, self.target, lambda call: self.run(replace(call, **changes)), compared)

        own = []
        if case.placement != FIRST and len(self.target.devices) > 1:
            own.append(without(Cause.PLACEMENT, "mixed", placement=FIRST))
        if case.compute:
            own.append(without(Cause.MIXED_PRECISION, "refused", compute=""))
        return *own, *self.baselines

    def stock(self, filled: FilledCase) -> Observation | None:
        """The forward pass of a float64 case, without the setting that its adapter makes to keep float64."""
        override = self.adapter.override
        applies = override and override.variable not in self.target.env and self.api.startswith(override.apis)
        if not (applies and filled.case.precision.double):
            return None
        return self.run(replace(forward_only(filled.call(self.api)), stock=True))

    def at(self, api: str) -> Subject:
        """Through this route. One that exports pays for each signature, and so would its twins."""
        if not (self.adapter.exporter and self.adapter.exports(api)):
            return replace(self, api=api)
        dear = replace(self.capabilities, compiles=self.adapter.exporter.compiles)
        twins = tuple(replace(twin, compared="refused") for twin in self.baselines)
        return replace(self, api=api, declared=dear, baselines=twins)

    def through(self, twin: Twin) -> Subject:
        return Subject(twin.target, self.api, twin.run, announce=self.announce)

    def part(self, numbers: Sequence[int]) -> Subject:
        """Of a chain, these links alone."""
        return replace(self, api=JOIN.join(self.api.split(JOIN)[number - 1] for number in numbers))


def capabilities_of(target: TargetRecord) -> Capabilities:
    """As its adapter declares them. A plug-in says more once it has started."""
    return ADAPTERS[target.adapter].capabilities[target.mode]


def twin(cause: Cause, target: TargetRecord, run: Observe) -> Twin:
    if cause is not Cause.MODE:
        return Twin(cause, target, run)
    # An eager mode that compiles each step is dear. Its rules for dtypes act while it traces, as the compiler's do.
    return Twin(cause, target, run, "all" if capabilities_of(target).compiles == "never" else "refused")
