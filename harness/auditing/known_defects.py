"""Which known defects a layer's call meets, or how far it is from their triggers."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from layerdiff.cases.declare.catalogue import OPS
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.recipes import Recipe
from layerdiff.known import known_file
from layerdiff.known.entry import KnownEntry
from layerdiff.reports.analysis.trigger_words import in_words
from layerdiff.reports.model import trigger
from layerdiff.reports.model.run import TargetRecord
from layerdiff.reports.model.trigger import Clause, Condition
from layerdiff.triggers.facts import HARM, OF_VALUES, Facts, Said, said

from .op_axes import labels_of
from .posing import Posed

_GROWING = ("sizes", "largest", "values", "elements", "axis", "repeats")  # the facts that other data can make larger
_OF_ANY_CALL = (trigger.DTYPE, trigger.STAGE, trigger.INPUT, *trigger.OF_THE_FAILURE)
_NO_VALUES = Recipe("pick", (0,))


@dataclass(frozen=True)
class Nearness:
    entry: KnownEntry
    factor: float  # by which the call must grow to meet the trigger. At most 1 if it does.
    words: str


@functools.cache
def shipped() -> tuple[KnownEntry, ...]:
    """A wheel has the file inside the package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "shipped" if (package / "shipped").is_dir() else package.parent
    return known_file.read(folder / "known-findings.toml").entries


def entries_for(entries: Sequence[KnownEntry], target: TargetRecord, api: str, op: str) -> list[KnownEntry]:
    """In any mode, since a model that is audited eagerly may be compiled in use."""
    place = f"{target.adapter}:{target.device}:"
    return [
        entry
        for entry in entries
        if entry.extent
        and op in entry.extent.ops
        and api in entry.extent.apis
        and any(one.startswith(place) for one in entry.extent.targets)
        and entry.holds_for(target.versions)
    ]


def nearest(entries: Sequence[KnownEntry], op: str, posed: Posed, stage: str) -> Nearness | None:
    """Of the major defects, whose triggers were probed."""
    outline = _outline(op, posed)
    dtype = OPS[op].dtype(outline)
    form = Facts(outline, dtype, _rows(op, outline))
    whole = functools.cache(lambda: Facts(posed.case(op), dtype))
    found = []
    for entry, clause in _clauses(entries, stage):
        of_case = [one for one in clause.conditions if one.fact not in (*trigger.OF_THE_FAILURE, trigger.INPUT)]
        of_form = [one for one in of_case if _kind(one) not in OF_VALUES]
        factors = [_factor(form, one) for one in of_form]
        if None not in factors:
            factors += [_factor(whole(), one) for one in of_case if one not in of_form]
        if None not in factors:
            factor = max((one for one in factors if one), default=1.0)
            found.append(Nearness(entry, factor, f"the known defect {entry.defect} ({in_words([clause])})"))
    return min(found, key=lambda one: one.factor, default=None)


def _clauses(entries: Sequence[KnownEntry], stage: str) -> Iterator[tuple[KnownEntry, Clause]]:
    """Without their conditions of harm, which take a run of the reference and give no distance."""
    for entry in entries:
        for clause in entry.trigger:
            major = not clause.words_of(trigger.SEVERITY) and clause.fails != trigger.UNPROBED
            raises = any("raises" in symptom for symptom in clause.words_of(trigger.SYMPTOM))
            vague = all(one.fact in _OF_ANY_CALL for one in clause.conditions)
            # This call has not raised, and a clause that every call in the dtype meets says nothing about this one.
            spared = clause.fails == trigger.SOMETIMES and (raises or vague)
            rest = tuple(one for one in clause.conditions if _kind(one) != HARM)
            telling = rest == clause.conditions or any(_kind(one) in _GROWING for one in rest)
            if major and telling and not spared and stage in clause.words_of(trigger.STAGE):
                yield entry, clause if rest == clause.conditions else Clause(rest, trigger.SOMETIMES)


def _factor(facts: Facts, condition: Condition) -> float | None:
    """0 for a condition that is met and has no distance, and None for one that growing would not meet."""
    numbers, (least, _) = facts[condition.fact].numbers, condition.span
    if _kind(condition) in _GROWING and least > 0 and numbers.size and (reached := float(numbers.max())) > 0:
        return least / reached if reached < least or facts.fit(condition) else None
    return 0.0 if facts.fit(condition) else None


def _rows(op: str, case: Case) -> dict[str, Said]:
    """A trigger that was found on a matrix names its first axis, where a model has a batch and a sequence."""
    shapes = {name: spec.shape for name, spec in case.tensors.items()}
    labels = labels_of(OPS[op], shapes, OPS[op].complete(case.options)).get("x", ())
    rows = sum(1 for _ in itertools.takewhile(lambda label: label.startswith("axis"), labels[:-1]))
    return {"axis 0 of x": said(math.prod(shapes["x"][:rows]))} if rows > 1 and op != "batched_matmul" else {}


def _kind(condition: Condition) -> str:
    return condition.fact.partition(" ")[0]


def _outline(op: str, posed: Posed) -> Case:
    tensors = {name: TensorSpec(x.values.shape, x.dtype, _NO_VALUES, x.layout) for name, x in posed.tensors.items()}
    cotangents = tuple(TensorSpec(dy.values.shape, dy.dtype, _NO_VALUES) if dy else None for dy in posed.cotangents)
    defaults = OPS[op].definition.options
    options = {name: value for name, value in posed.options.items() if value != defaults.get(name)}
    return Case(op, tensors, options, posed.differentiate, cotangents)
