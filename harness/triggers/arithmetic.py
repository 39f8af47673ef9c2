"""Which flaw of arithmetic, if any, tells the cases that fail from those that meet the other conditions and pass."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import TypeAlias

from layerdiff import allowance
from layerdiff.cases.generate import themes
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.judge.inputs import LARGE
from layerdiff.reports.model.trigger import NEAR, Clause, Condition

from . import edits, flaws
from .facts import GRADIENTS, OMITTING, OUTPUT, Facts, harm_to
from .structure import Needs

FAINT = 0.2  # of the bound. A flaw that would do less to a case is not why it fails.
CLEAR = 2  # a framework rounds in another order than the flawed formula, so it is off by about as much and no more
GROSS = 100  # a case that passes with more harm than this lacks something else
STRAYS = 0.1  # the share of failing cases that may have another cause
WEIGHED, LARGE_WEIGHED = 24, 8  # cases that fail, and as many that pass
VARIED, LARGE_VARIED = 12, 6  # probes with other values
DECIDING = 3  # probes that choose between flaws
RESERVE = 20_000  # of the prober's work, for each of those two
_THEMES = (themes.unit, themes.one_sign, themes.small, themes.large, themes.constant, themes.offset, themes.moderate)

Seen: TypeAlias = Sequence[tuple[Facts, bool]]  # cases, and whether they showed the fault


def of_flaw(needs: Needs, clause: Clause, seen: Seen, fresh: Iterable[Case]) -> tuple[Condition | None, Seen]:
    """With the further cases that it has tried. `fresh` are cases that have not been run."""
    if allowance.is_spent():  # weighing a flaw takes several trials of each case
        return None, []
    prober, varied = needs.prober, list(_varied(needs, clause))
    witnesses = [prober.trials[0].facts, prober.facts(needs.case)]
    facts = [fact for fact in _facts(needs, clause) if all(_harm(one, fact) >= FAINT for one in witnesses)]
    most = WEIGHED if needs.case.size <= LARGE else LARGE_WEIGHED

    def best() -> list[Condition]:
        inside = [pair for pair in (*varied, *seen) if facts and pair[0].meet(clause)]
        failing, passing = ([one for one, shown in inside if shown is side][:most] for side in (True, False))
        fitting = filter(None, (_separating(fact, [*witnesses, *failing], passing) for fact in facts if passing))
        errors = {one: sum(f.fit(one) for f in passing) + sum(not f.fit(one) for f in failing) for one in fitting}
        fewest = (one for one, count in errors.items() if count == min(errors.values()) < len(passing))
        return sorted(fewest, key=lambda one: one.span[0] > NEAR)  # a flaw that overstates the harm is less likely

    if len(rivals := best()) > 1:
        varied[:0] = _deciding(needs, clause, rivals, fresh)
        rivals = best()
    return next(iter(rivals), None), varied


def _facts(needs: Needs, clause: Clause) -> list[str]:
    """Of those that fit equally well, the first is taken."""
    mismatch = needs.prober.mismatch
    own = [name for name in [f"gradient of {mismatch.item}"] if name in clause.by_fact]
    results = {"forward": [OUTPUT], "gradient": [*own, GRADIENTS]}.get(mismatch.stage, [])
    needed = (fact.partition(" ") for fact in sorted(needs.proven))
    omissions = [OMITTING + name for kind, _, name in needed if kind in ("option", "tensor")]
    # Arithmetic does not depend on where the elements lie, so there a flaw could fit only by chance.
    laid_out = any(fact.startswith("layout") for fact in needs.proven)
    possible = () if laid_out else flaws.possible(needs.case.precision)
    return [harm_to(result, flaw) for result in results for flaw in (*possible, *omissions)]


def _deciding(
    needs: Needs, clause: Clause, rivals: Sequence[Condition], fresh: Iterable[Case]
) -> Iterator[tuple[Facts, bool]]:
    """Cases of which the rivals say different things."""
    prober = needs.prober
    prober.reserve(RESERVE, DECIDING)
    drawn = (prober.facts(case) for case in fresh if case.size <= LARGE)
    disputed = (one for one in drawn if one.meet(clause) and len(set(map(one.fit, rivals))) > 1)
    for facts in itertools.islice(disputed, DECIDING):
        if (shown := prober.shows(facts.case, aside=True)) is not None:
            yield facts, shown


def _harm(facts: Facts, fact: str) -> float:
    """NaN if it cannot be told."""
    return float(next(iter(facts[fact].numbers), math.nan))


def _separating(fact: str, failing: Sequence[Facts], passing: Sequence[Facts]) -> Condition | None:
    """The limit is just past the bound, unless cases fail below it, or pass above it and below all that fail."""
    harms = [_harm(one, fact) for one in failing]
    if sum(one < FAINT for one in harms) > STRAYS * len(harms):
        return None
    lowest = min(one for one in harms if one >= FAINT)
    above = [harm for one in passing if CLEAR <= (harm := _harm(one, fact)) < min(lowest, GROSS)]
    least = min(math.sqrt(max(above) * lowest), 2 * max(above)) if above else min(CLEAR, 0.9 * lowest)
    return Condition(fact, least=min(float(f"{least:.2g}"), lowest))


def _varied(needs: Needs, clause: Clause) -> Iterator[tuple[Facts, bool]]:
    """The same signature, so that nothing is compiled, with the kinds of values that a run draws."""
    prober, count = needs.prober, VARIED if needs.case.size <= LARGE else LARGE_VARIED
    prober.reserve(RESERVE)
    others = (prober.facts(_themed(needs, turn)) for turn in range(4 * count))
    for facts in itertools.islice((one for one in others if one.meet(clause)), count):
        if (shown := prober.shows(facts.case, aside=True)) is not None:
            yield facts, shown


def _themed(needs: Needs, turn: int) -> Case:
    case, op, random = needs.case, needs.op, Random(turn)
    context = themes.ThemeContext(random, case.precision, (), -1)
    recipe, fixed = _THEMES[turn % len(_THEMES)](context), {*op.domains_in(case), *op.constant}
    specs: dict[str, TensorSpec] = {}
    for name, spec in edits.named(case).items():
        if spec.dtype in PRECISIONS and name not in fixed:
            usual = (recipe, themes.UNIT) if name in case.tensors else (themes.UNIT, themes.POSITIVE)
            specs[name] = replace(
                spec, recipe=(random.choice(usual) if specs else recipe).seeded(random.randrange(999))
            )
    return edits.with_specs(case, specs)
