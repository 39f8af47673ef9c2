"""Give a witness its trigger, its root and so its defect."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from layerdiff import deadline
from layerdiff.cases.declare.catalogue import Op
from layerdiff.cases.model import ids
from layerdiff.cases.model.case import FIRST, Case
from layerdiff.judge.filled_case import FilledCase
from layerdiff.judge.symptoms import Symptom
from layerdiff.judge.verdict import Mismatch
from layerdiff.reports.model.causes import Cause, Trait, shared_traits
from layerdiff.reports.model.defect import defect_id
from layerdiff.reports.model.finding import Varied, Witness
from layerdiff.reports.model.trigger import INPUT, Clause, Condition, error_limits, placed
from layerdiff.targets.subject import Subject
from layerdiff.triggers import roots
from layerdiff.triggers.facts import Facts
from layerdiff.triggers.probing import Probed, probed

from .diagnosis import Diagnosis

LARGEST, LONGEST = 20_000, 600  # elements of a case that is kept to be replayed, and characters of its id


class Cover(NamedTuple):
    """A defect that has been seen, and the failures that count as its own."""

    trigger: tuple[Clause, ...]
    defect: str = ""
    root: str = ""

    def given_to(self, witness: Witness, facts: Facts) -> Witness:
        return replace(witness, trigger=tuple(filter(facts.meet, self.trigger)), defect=self.defect, root=self.root)


def covering(covers: Iterable[Cover], facts: Facts) -> Cover | None:
    return next((cover for cover in covers if facts.meet_any(cover.trigger)), None)


def probe(
    subject: Subject, filled: FilledCase, mismatch: Mismatch, diagnosis: Diagnosis, passed: Sequence[Case] = ()
) -> Probed | None:
    """None for a minor fault, a user's own kernel or a case that is not taken, and if the run ends first."""
    if subject.own or not mismatch.weighty or mismatch.symptom is Symptom.NO_LONGER_SUPPORTED:
        return None
    erratic = diagnosis.cause == Cause.OVERFLOW or Trait.PROVEN in shared_traits(diagnosis.cause)
    needs_way = any(one.varied == Varied.CALL and one.right for one in diagnosis.probes)
    return deadline.attempt(
        lambda: probed(subject, filled, mismatch, erratic=erratic, needs_way=needs_way, passed=passed)
    )


def triggered(
    witness: Witness, subject: Subject, filled: FilledCase, mismatch: Mismatch, cause: str, found: Probed | None
) -> Witness:
    """`cause` is as it was diagnosed on this target alone, so that a twin's defect is the same."""
    op, dtype = filled.op, filled.op.dtype(filled.case)
    if found:
        worst = witness.measure.worst
        limits = error_limits(cause, replace(witness.measure, worst=worst and max(worst, found.reach)))
        clause = replace(found.clause, conditions=(*found.clause.conditions, *limits))
        root = roots.of_probed(op, mismatch, cause, found, follows=witness.follows)
        witness = replace(witness, guards=tuple(filter(None, map(keepable, found.guards if not op.links else ()))))
    elif subject.own or mismatch.weighty:
        return witness
    else:
        unusual = Facts(filled.case, dtype).input
        clause = Clause((*placed(dtype, mismatch.stage, False, witness.measure.symptom), Condition(INPUT, (unusual,))))
        root = roots.of_minor(op, mismatch, cause, unusual)
    return replace(witness, trigger=(clause,), root=root, defect=defect_id(subject.target.adapter, root))


def awaiting_probes(witness: Witness, subject: Subject, op: Op, stage: str) -> Witness:
    """It has no root or trigger yet, and meanwhile counts with the defect that its diagnosis points to."""
    root = roots.of_unprobed(op, "forward" if witness.follows else stage, witness.cause, witness.got)
    return replace(witness, defect=defect_id(subject.target.adapter, root), repeat=True)


def minor_root(filled: FilledCase, mismatch: Mismatch, cause: str) -> str:
    return roots.of_minor(filled.op, mismatch, cause, Facts(filled.case, filled.op.dtype(filled.case)).input)


def with_trigger(
    witness: Witness, subject: Subject, filled: FilledCase, mismatch: Mismatch, diagnosis: Diagnosis
) -> Witness:
    """Both steps, for a witness that must keep its case."""
    return triggered(witness, subject, filled, mismatch, diagnosis.cause, probe(subject, filled, mismatch, diagnosis))


def keepable(case: Case) -> str:
    """Its id, or nothing if it is not worth a replay in each later run."""
    if case.placement != FIRST or case.size > LARGEST or sum(spec.recipe.length for spec in case.specs) > LONGEST:
        return ""
    return text if len(text := ids.encode(case)) <= LONGEST else ""
