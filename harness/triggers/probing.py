"""From a witness to its trigger: take things away, bisect sizes and values, and then try the result on fresh cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from layerdiff.cases.model.case import Case
from layerdiff.cases.model.dtypes import FLOATS
from layerdiff.examine.other_dtypes import in_dtype
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.inputs import LARGE
from layerdiff.judge.symptoms import Sign, Symptom
from layerdiff.judge.verdict import CLEARLY, Mismatch, reach_of
from layerdiff.reports.model.trigger import ALWAYS, DTYPE, SOMETIMES, Clause, Condition, placed
from layerdiff.targets.subject import Subject

from . import arithmetic, calls, sizes, structure, values
from .counterexamples import narrowed
from .edits import named
from .facts import OF_VALUES, Facts
from .neighbours import Neighbours, refined
from .prober import Prober, Trial
from .structure import Needs

GUARDS, DEAR_GUARDS = 4, 2


@dataclass(frozen=True)
class Probed:
    clause: Clause
    proven: frozenset[str]  # the facts without which the witness was seen to pass
    long_sum: bool | None  # of a 16-bit fault that needs a long axis: whether it does so even with large values
    plain: bool  # whether it shows on values of unit size
    simplest: Case  # that shows the fault as clearly as the witness
    guards: tuple[Case, ...]
    reach: float  # the largest error of any probe


def probed(
    subject: Subject,
    filled: FilledCase,
    mismatch: Mismatch,
    *,
    erratic: bool,
    needs_way: bool,
    passed: Sequence[Case] = (),
) -> Probed:
    """`passed` are cases that have agreed, and so can refute a trigger at no cost."""
    prober = Prober(subject, filled, mismatch, erratic=erratic)
    needs, fatal = Needs(prober, filled.case), mismatch.symptom.has(Sign.FATAL)
    if needs_way:
        calls.of_way(needs)
    if filled.case.size > LARGE and not fatal:  # or a few probes would use up the budget
        sizes.trimmed(needs)
    # The order is that of importance for the defect's identity, since the budget may end anywhere.
    structure.of_dtypes(needs)
    structure.of_layouts(needs)
    structure.of_arguments(needs)
    of_values = mismatch.symptom.has(Sign.BOUNDED) or mismatch.symptom in (Symptom.BIAS, Symptom.VANISHED)
    if of_values:
        sizes.with_equal_values(needs)
    long_sum = sizes.is_long_sum(needs) if of_values else None
    sizes.of_sizes(needs)
    simplest = _simplest(prober, needs)
    if not of_values and not any(fact.startswith("option") for fact in needs.conditions):
        structure.of_shapes(needs)
    structure.of_gradients(needs)
    # In a long sum the number of terms and their size make up for each other, so no limit holds for the size alone.
    mattering, plain = (list(named(needs.case)), False) if long_sum or fatal else values.of_values(needs)
    for dtype in () if DTYPE in needs.proven or fatal else FLOATS:  # the few restarts are kept for fresh cases
        prober.shows(in_dtype(filled.op, needs.case, dtype))
    structure.in_other_ways(needs)
    calls.in_like_ways(needs)
    neighbours = Neighbours(needs, mattering)
    neighbours.without_arguments()
    clause = _consistent(prober, needs)
    sample = neighbours.sample(clause)
    agreed = [(prober.facts(case), False) for case in reversed(passed)]
    seen = [*((trial.facts, trial.shown is not None) for trial in reversed(prober.trials)), *agreed]
    flaw, varied = arithmetic.of_flaw(needs, clause, seen, neighbours.fresh()) if of_values else (None, [])
    clause = Clause((*clause.conditions, flaw)) if flaw else clause
    clause = narrowed(needs, clause, [*(facts.case for facts, shown in sample if facts.case and not shown), *passed])
    sample = [(facts, shown) for facts, shown in sample if facts.meet(clause)]
    failing = [trial.facts for trial in prober.trials if trial.shown and trial.facts.meet(clause)]
    clause = Clause(tuple({one.fact: one for one in (*clause.conditions, *refined(sample, failing))}.values()))
    tried = [*((trial.facts, trial.shown is not None) for trial in prober.trials), *varied, *agreed]
    passing = [facts for facts, shown in tried if not shown]
    # A search keeps away from what always crashes, so that must have been seen on fresh cases.
    doubtful = any(facts.meet(clause) for facts in passing) or (fatal and len(sample) < 2)
    clause = replace(clause, fails=SOMETIMES if doubtful else ALWAYS)
    guards = tuple(_guards(prober.trials, clause))[: DEAR_GUARDS if subject.compiles else GUARDS]
    reach = max(reach_of(trial.shown) for trial in prober.trials if trial.shown)
    simplest = simplest if prober.facts(simplest).meet(clause) else filled.case
    return Probed(clause, frozenset(needs.proven), long_sum, plain, simplest, guards, reach)


def _simplest(prober: Prober, needs: Needs) -> Case:
    """The witness itself, unless a probe has shown the fault with fewer arguments, or at half of its size."""
    first, clear = prober.trials[0].case, min(prober.mismatch.excess, CLEARLY)
    dtype = prober.op.dtype(first)
    cases = [
        trial.case
        for trial in prober.trials
        if trial.shown and trial.shown.key == prober.mismatch.key and trial.shown.excess >= clear
        if prober.op.dtype(trial.case) == dtype and not any(s.recipe.kind == "stored" for s in trial.case.specs)
    ]
    best = min(cases, key=lambda case: (_arguments(case), case.size), default=first)
    return best if _arguments(best) < _arguments(first) or 2 * best.size <= first.size else first


def _arguments(case: Case) -> int:
    return len(case.options) + len(case.tensors)


def _consistent(prober: Prober, needs: Needs) -> Clause:
    """Each condition is widened until every probe that failed meets it."""
    first = prober.trials[0].case
    where = placed(prober.op.dtype(first), prober.mismatch.stage, prober.mismatch.major, *prober.symptoms)
    conditions = {one.fact: one for one in (*where, *needs.conditions.values())}
    for facts in (trial.facts for trial in prober.trials if trial.shown):
        missed = [one for one in conditions.values() if not facts.fit(one)]
        for condition in missed:
            # On few elements, plain values may meet a fault by chance. The witness itself must always be inside.
            if condition.fact.startswith(OF_VALUES) and facts.case is not first:
                continue
            if wider := _widened(condition, facts):
                conditions[condition.fact] = wider
            else:
                del conditions[condition.fact]
    return Clause(tuple(conditions.values()))


def _widened(condition: Condition, facts: Facts) -> Condition | None:
    words, numbers = facts[condition.fact]
    if condition.among:
        listed = condition.fact.startswith(("layout", "call", "mapped")) or condition.fact == DTYPE
        return condition.widened(Condition(condition.fact, (min(words),))) if listed and words else None
    if not numbers.size:
        return None
    nearest = float(numbers[np.argmin(np.abs(numbers - np.clip(numbers, *condition.span)))])
    wider = condition.widened(Condition(condition.fact, least=nearest, most=nearest))
    return None if wider == Condition(condition.fact) else wider


def _guards(trials: Sequence[Trial], clause: Clause) -> Iterator[Case]:
    """For each condition, the first probe that missed it alone and passed with ease. Those of values come first."""
    nearest: dict[str, Case] = {}
    for trial in (trial for trial in trials if trial.easy):
        missed = [one.fact for one in clause.conditions if not trial.facts.fit(one)]
        if len(missed) == 1:
            nearest.setdefault(missed[0], trial.case)
    yield from (nearest[fact] for fact in sorted(nearest, key=lambda fact: not fact.startswith(OF_VALUES)))
