"""Try a trigger on fresh cases that meet it. If some of those pass, look for what the failing ones share."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from layerdiff.cases.declare.draw import Discard, Narrowing, Pins, Regime, Shape
from layerdiff.cases.generate.signature import Request, build, outline
from layerdiff.cases.generate.themes import dress
from layerdiff.cases.model.case import CONTIGUOUS, JVP, LAYOUTS, Case
from layerdiff.cases.model.dtypes import INTEGER, PRECISIONS, SINGLE
from layerdiff.examine.unit_values import redrawn
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import LARGE
from layerdiff.reports.model.trigger import DTYPE, STAGE, Clause, Condition

from . import edits
from .facts import Facts
from .structure import Needs

FIRST_LOOK, MOST, DRAWS = 12, 80, 300  # neighbours that are run, and that are drawn to find those
FRESH = 60  # that are drawn for another step to choose from
DEAR_LOOK = 3  # where each is a compilation
LARGE_LOOK = 5  # where the witness is large
WITHOUT = 4  # that lack one argument which the witness needed
CHANCE = 5e-4  # of a condition that only seems to matter. About a hundred are weighed.
ADDED = 3  # conditions
LARGEST = 250_000  # elements of a witness that has neighbours


class Neighbours:
    """Cases drawn by the op's declaration, with each option and axis as in the witness half of the time."""

    def __init__(self, needs: Needs, mattering: Collection[str]) -> None:
        self.needs, self.op, self.mattering, self.random = needs, needs.op, mattering, Random(0)

    def without_arguments(self) -> None:
        """A small witness may need an option only to make the fault large enough to see."""
        needs = self.needs
        for fact in [fact for fact in needs.conditions if fact.startswith(("option ", "tensor "))]:
            lacking = edits.fitted(self.op, edits.without(needs.case, fact.partition(" ")[2]))
            if lacking is None or lacking.case.size > LARGE:
                continue
            drawn = (case for _ in range(4 * WITHOUT) if (case := self._drawn(lacking.case, same_arguments=True)))
            tries = zip(range(1 if needs.prober.subject.compiles else WITHOUT), drawn, strict=False)
            shown = [bool(needs.prober.shows(case, aside=True)) for _, case in tries]
            if 2 * sum(shown) > len(shown):  # one alone may have met another defect of the op
                needs.drop(fact)

    def sample(self, clause: Clause) -> list[tuple[Facts, bool]]:
        """A few that meet the clause, and many if one of those passes."""
        prober, found = self.needs.prober, list[tuple[Facts, bool]]()
        first, most = (DEAR_LOOK, DEAR_LOOK) if prober.subject.compiles else (FIRST_LOOK, MOST)
        if self.needs.case.size > LARGE:
            first, most = min(first, LARGE_LOOK), min(most, LARGE_LOOK)
        for _ in range(
            (DRAWS if self.needs.case.size <= LARGE else 6 * most) if self.needs.case.size <= LARGEST else 0
        ):
            if prober.spent or len(found) >= (first if all(shown for _, shown in found) else most):
                break
            case = self._drawn(self.needs.case, same_arguments=False)
            if case and not prober.affords(case):
                break
            if case and (facts := prober.facts(case)).meet(clause) and (shown := prober.shows(case)) is not None:
                found.append((facts, shown))
        return found

    def fresh(self) -> Iterator[Case]:
        draws = FRESH if self.needs.case.size <= LARGE else 0
        return (case for _ in range(draws) if (case := self._drawn(self.needs.case, same_arguments=False)))

    def _drawn(self, like: Case, *, same_arguments: bool) -> Case | None:
        op, random, needed = self.op, self.random, self.needs.conditions
        dtype = op.dtype(like)
        options = {
            name: value
            for name, value in op.complete(like.options).items()
            if same_arguments or random.random() < (0.8 if f"option {name}" in needed else 0.5)
        }
        present = [name for name in like.tensors if same_arguments or f"tensor {name}" in needed]
        narrowing = Narrowing(names=present if same_arguments else None, present=present)
        regime: Regime = "small" if not like.derivative else "jvp" if like.derivative == JVP else "second_order"
        request = Request(op, dtype if dtype in PRECISIONS else SINGLE.name, regime, narrowing)
        leader, spec = next(iter(like.tensors.items()))
        pins = Pins(options, {leader: self._shape(spec.shape)} if random.random() < 0.7 or spec.size > 200 else {})
        try:
            signature = outline(build(request, pins, lambda name, count: random.randrange(count), {}))
        except (Discard, LookupError, TypeError, ValueError, ArithmeticError):  # what is pinned may not fit the rest
            return None
        if sum(math.prod(slot.shape) for slot in signature.slots) > LARGEST:
            return None
        fresh = redrawn(FilledCase(op, dress(signature, 0, seed := random.randrange(1000))), 1, seed)
        return edits.with_tangents(self._like(like, fresh))

    def _shape(self, shape: Shape) -> Shape:
        if math.prod(shape) > LARGE:
            return shape
        return tuple(n if n > 5 or self.random.random() < 0.5 else self.random.choice((1, 2, 3, 4, 5)) for n in shape)

    def _like(self, like: Case, fresh: Case) -> Case:
        """Called as the witness is, and with its dtypes, and its values and layouts where they matter."""
        theirs, specs, needed = edits.named(like), {}, self.needs.conditions
        for name, spec in edits.named(fresh).items():
            if old := theirs.get(name):
                fits = len(spec.shape) >= LAYOUTS.get(old.layout, math.inf)
                layout = (old.layout if fits else CONTIGUOUS) if f"layout of {name}" in needed else spec.layout
                kept = name in self.mattering or old.dtype == INTEGER or f"repeats of {name}" in needed
                spec = replace(edits.reshaped(old, spec.shape) if kept else spec, dtype=old.dtype, layout=layout)
            elif spec.dtype in PRECISIONS and name in fresh.tensors:  # parameters mostly share one dtype
                spec = replace(spec, dtype=min(like.given_floats - {self.op.dtype(like)}, default=spec.dtype))
            specs[name] = spec
        case = edits.with_specs(fresh, specs)
        case = replace(case, derivative=like.derivative, placement=like.placement, compute=like.compute, way=like.way)
        if not like.differentiate:
            return replace(case, differentiate=(), cotangents=())
        floats = {name for name, spec in case.tensors.items() if spec.dtype in PRECISIONS}
        wanted = like.differentiate if any(fact.startswith("gradient") for fact in needed) else case.differentiate
        return replace(case, differentiate=tuple(name for name in wanted if name in floats))


def refined(sample: Sequence[tuple[Facts, bool]], failing: Sequence[Facts]) -> Iterator[Condition]:
    """Conditions that all `failing` cases meet, and that more passing ones miss than chance explains."""
    shown, passing = sum(shown for _, shown in sample), [facts for facts, shown in sample if not shown]
    candidates = list(_shared(failing)) if shown and passing else []
    for _ in range(ADDED if candidates else 0):
        kept = (([facts for facts in passing if facts.fit(candidate)], candidate) for candidate in candidates)
        left, best = min(kept, key=lambda pair: len(pair[0]))
        if math.comb(shown + len(left), shown) / math.comb(shown + len(passing), shown) > CHANCE:
            return
        yield best
        passing = left
        candidates = [other for other in candidates if other.fact != best.fact] or candidates


def _shared(failing: Sequence[Facts]) -> Iterator[Condition]:
    """Words come before numbers, since they claim less."""
    first = failing[0]
    names = first.case.tensors if first.case else ()
    of_values = [f"{kind} of {name}" for name in names for kind in ("values", "repeats")]
    facts = [fact for fact in (*first.structure, *of_values) if fact not in (DTYPE, STAGE)]
    for fact in facts:
        for word in sorted(frozenset.intersection(*(one[fact].words for one in failing))):
            yield Condition(fact, (word,))
    for fact in (fact for fact in facts if not fact.startswith("values")):
        if all(one[fact].numbers.size and np.isfinite(one[fact].numbers).all() for one in failing):
            yield Condition(fact, least=float(min(one[fact].numbers.max() for one in failing)))
            yield Condition(fact, most=float(max(one[fact].numbers.min() for one in failing)))
