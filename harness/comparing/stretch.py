"""The layers between paired values and one that does not match, and what can be asked of them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from layerdiff.adapters.models.trace import Operation
from layerdiff.cases.model.dtypes import Precision, Values
from layerdiff.judge.bounds import NARROW_MULTIPLE, WIDE_MULTIPLE
from layerdiff.judge.traced import MISFITS
from layerdiff.judge.trials import climb
from layerdiff.numerics.masks import finite
from layerdiff.numerics.noise import Arithmetic

from .closeness import ALIKE, MANY, MASKED, OUTLIER, RELATED, Estimate, apart, gaps, typical
from .formulas import EXACT, Edit, Reckoning
from .graph import NO_CHANGE, Change, Node
from .layouts import sample
from .partners import FEWEST, Partners
from .port import Match

FIT_STEPS = 8
CONVINCING = 100  # the factor by which a probe must shrink a difference that it does not remove
THOROUGH = 1000  # the same for a rounder number than the one that fits best
COSTLY = 2 * 10**7  # of a run. A costlier stretch gets fewer trials of its bound.


@dataclass(frozen=True)
class Explanation:
    """A change to the original. It counts only once it has made the port's values match."""

    reason: str
    words: str  # such as "matches with the tanh form"
    node: Node
    change: Change = NO_CHANGE
    excused: Values | None = None  # the elements that the words are about, if the claim is that only those differ
    weights: tuple[int, ...] = ()  # that it blames
    harmless: bool = False  # whether the excused elements have no right value


class Stretch:
    def __init__(self, partners: Partners, key: int, match: Match) -> None:
        self.partners, self.graph, self.port = partners, partners.graph, partners.port
        self.key, self.match = key, match
        self.nodes = self.graph.cone(key)
        self.anchors = self.graph.anchors_of(self.nodes)
        self.estimate = self.graph.stored(key)
        self.got = match.read()
        self.apart = self.estimate.apart(self.got)
        self.views = [self.got] if self.apart <= ALIKE else partners.views(key, match)
        self.cost = sum(node.formula.cost for node in self.nodes)
        self._left = 0  # for the present probe, in the units of `cost`

    def allow(self, cost: int) -> None:
        self._left = cost

    @property
    def exhausted(self) -> bool:
        return self._left <= 0

    @cached_property
    def weights(self) -> list[int]:
        return list(dict.fromkeys(key for node in self.nodes for key in node.inputs if self.graph.is_weight(key)))

    @cached_property
    def sources(self) -> list[int]:
        """The port's values and weights on its own way from the paired values to this one."""
        return self.port.sources(self.match.number, self.graph.paired())

    @cached_property
    def port_steps(self) -> list[Operation]:
        """Those on that way."""
        made = {self.match.number, *self.sources} - self.graph.paired()
        return [self.port.makers[number] for number in sorted(made) if number in self.port.makers]

    def reader(self, key: int) -> Node:
        return next(node for node in self.nodes if key in node.inputs)

    def exact(self, change: Change) -> Values | None:
        """None if a step refuses the change."""
        nodes = self._reached(change)
        self._left -= sum(node.formula.cost for node in nodes)
        try:
            return self.graph.result(self.key, nodes, [EXACT], change)[0] if nodes else self.estimate.want
        except MISFITS:
            return None

    def distance(self, change: Change) -> float:
        want = self.exact(change)
        return np.inf if want is None else min(apart(want, got) for got in self.views)

    def watch(self, node: Node, look: Edit) -> None:
        """Show each of a node's steps to `look`, with its operands."""
        self.exact(Change(steps={node: look}))

    def bears_out(self, explanation: Explanation) -> Values | None:
        """The port's value in the layout in which the change makes it match, if it removes most of the error."""
        change, excused = explanation.change, explanation.excused
        if excused is not None:
            kept = ~excused
            rest = Estimate(self.estimate.want[kept], self.estimate.spread[kept])
            fits = (got for got in self.views if rest.excess(got[kept]) <= 1 and rest.apart(got[kept]) < self.apart / 2)
            return next(fits, None) if kept.sum() >= FEWEST and np.any(rest.want) else None
        if not self.distance(change) <= min(self.apart / 2, ALIKE):
            return None
        copies = self.graph.result(self.key, self.nodes, self.graph.typical(self.nodes[-1]), change)
        estimate = Estimate.of(copies, self.graph.precision)
        # The rounding of what a probe puts in is not modelled, so it is enough to come near.
        near = min(OUTLIER * estimate.noise, self.apart / CONVINCING)
        fits = (got for got in self.views if estimate.apart(got) <= (ALIKE if estimate.excess(got) <= 1 else near))
        return next(fits, None)

    def fit(self, change: Callable[[float], Change], start: float, step: float, least: float) -> float | None:
        """The number that brings it nearest, by Gauss and Newton's method, in as few digits as do as well."""
        if self.got.size < FEWEST:
            return None
        flat = sample(self.got.size, MANY)
        want = self.estimate.want.reshape(-1)[flat]
        target = min(self.views, key=lambda got: apart(self.estimate.want, got)).reshape(-1)[flat]
        weight = (want > MASKED) / (np.abs(finite(want)) + typical(want) + 1e-300)

        def residual(x: float) -> Values:
            y = self.exact(change(x))
            return np.zeros(flat.size) if y is None else finite((y.reshape(-1)[flat] - target) * weight)

        x, here = start, residual(start)
        other, there = x + step, residual(x + step)
        for _ in range(FIT_STEPS):
            if there @ there < here @ here:
                x, here, other, there = other, there, x, here
            slope = (there - here) / (other - x)
            if not slope @ slope > 0:
                break
            other = max(x - float(slope @ here / (slope @ slope)), least + (x - least) / 100)
            if abs(other - x) <= 1e-9 * abs(x):
                break
            there = residual(other)
        if (best := self.distance(change(x))) > min(self.apart / 2, RELATED):
            return None
        # The best number has also fitted the port's rounding, so the true one may be a little further off.
        enough = max(1.1 * best, min(self.estimate.noise, self.apart / THOROUGH))
        return next((short for short in _roundings(x) if self.distance(change(short)) <= enough), x)

    def past_its_inputs(self) -> bool:
        """Whether it matches once the last pairings are undone, so that one of those was near but wrong."""
        past: list[int] = []
        nodes = self.nodes
        for _ in range(2):
            past += [key for key in self.graph.anchors_of(nodes) if key in self.graph.maker and key not in past]
            nodes = self.graph.cone(self.key, past)
            if apart(self.graph.result(self.key, nodes, [EXACT], past=past)[0], self.got) <= self.apart / 2:
                copies = self.graph.result(self.key, nodes, self.graph.typical(nodes[-1]), past=past)
                if self.graph.estimate(self.key, copies).excess(self.got) <= 1:
                    return True
        return False

    def bound(self, precision: Precision) -> Values:
        """The most that rounding can explain in each element, from as many trials as it takes to tell."""
        want, errors, done = self.estimate.want, self.estimate.errors(self.got), 0
        multiple = NARROW_MULTIPLE if precision.narrow else WIDE_MULTIPLE * (2 if precision.double else 1)
        bound = OUTLIER * self.estimate.spread

        def widen(way: Reckoning) -> None:
            nonlocal bound
            copy = self.graph.result(self.key, self.nodes, [EXACT, way])[1]
            bound = np.maximum(bound, multiple * finite(gaps(want, copy)))

        def excess(trials: int) -> float:
            nonlocal done
            for trial in range(done, trials):
                widen(Reckoning(Arithmetic(precision, trial, flush=not precision.short_range), worst=True))
            done = trials
            return float(np.where(np.isinf(errors), np.inf, errors / bound).max())

        if self.key < 0 or any(node.formula.picks for node in self.nodes):
            for nudge in itertools.product((1.0, -1.0), (True, False)):
                widen(Reckoning(nudge=nudge))
        climb(excess, 1, 32, "quick" if self.cost > COSTLY or self.apart > RELATED else "firm")
        return np.asarray(bound)

    def _reached(self, change: Change) -> list[Node]:
        nodes, changed = [], set[int]()
        for node in self.nodes:
            if change.touches(node) or not changed.isdisjoint(node.inputs):
                nodes.append(node)
                changed.update(node.outputs)
        return nodes if self.key in changed else []


def _roundings(x: float) -> Iterator[float]:
    if x > 0:
        yield float(f"1e{round(np.log10(x))}")
    yield from (float(f"{x:.{digits}e}") for digits in range(7))
    yield 0.0
