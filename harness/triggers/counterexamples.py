"""A case that meets a trigger and passes lacks something. Make it like the witness, one argument at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from layerdiff.cases.model.case import Case
from layerdiff.judge.filled_case import FilledCase
from layerdiff.reference.definition import REQUIRED
from layerdiff.reports.model.trigger import Clause, Condition

from . import edits
from .facts import ABSENT, DEFAULT, NO_DIVISOR, SET, TOO_LARGE, Facts
from .structure import Needs

MOST, DEAR_MOST = 5, 2  # counterexamples that are looked into, and where each step is a compilation
SHAPES = 5


def narrowed(needs: Needs, clause: Clause, passing: Iterable[Case]) -> Clause:
    prober = needs.prober
    left = DEAR_MOST if prober.subject.compiles else MOST
    for case in sorted(passing, key=lambda case: case.size):
        if left and prober.facts(case).meet(clause):
            left -= 1
            failing = [trial.facts for trial in prober.trials if trial.shown and trial.facts.meet(clause)]
            for lacked in itertools.chain(_lacked(needs, case), _of_windows(needs, failing)):
                if all(facts.fit(lacked) for facts in failing) and not prober.facts(case).fit(lacked):
                    clause = Clause(tuple({one.fact: one for one in (*clause.conditions, lacked)}.values()))
                    break
    return clause


def _lacked(needs: Needs, case: Case) -> Iterator[Condition]:
    op, witness, prober = needs.op, needs.case, needs.prober
    for name in [k for k in case.tensors if k not in witness.tensors]:
        if prober.shows(edits.fitted(op, edits.without(case, name))):
            yield Condition(f"tensor {name}", (ABSENT,))
    for name in dict.fromkeys([*case.options, *witness.options]):
        if case.options.get(name) == witness.options.get(name):
            continue
        # On a case with other values the change may work by chance, so the witness must pass with its opposite.
        if prober.shows(_with_option(needs, witness, case, name)) is True:
            continue
        if prober.shows(_with_option(needs, case, witness, name)):
            fact, value = f"option {name}", op.complete(witness.options)[name]
            failing = (trial.facts[fact].words - {SET, DEFAULT} for trial in prober.trials if trial.shown)
            if isinstance(value, str | bool):
                yield Condition(fact, tuple(sorted({word for words in failing for word in words})))
            else:
                yield Condition(fact, (SET if name in witness.options else DEFAULT,))


def _of_windows(needs: Needs, failing: Sequence[Facts]) -> Iterator[Condition]:
    """How a window lies on the input, which no one argument says. Failing cases of several shapes must bear it out."""
    shapes = {tuple(spec.shape for spec in facts.case.tensors.values()) for facts in failing if facts.case}
    for name, default in needs.op.definition.options.items():
        if default is REQUIRED and len(shapes) >= SHAPES:
            yield from (Condition(f"option {name}", (word,)) for word in (TOO_LARGE, NO_DIVISOR))


def _with_option(needs: Needs, case: Case, other: Case, name: str) -> FilledCase | None:
    """As the other case has it."""
    theirs = {name: other.options[name]} if name in other.options else {}
    return edits.fitted(needs.op, replace(case, options={**edits.without(case, name).options, **theirs}))
