"""The same call with plain values, on which a probe sees whether a fault depends on those."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from layerdiff.adapters.call import Observation
from layerdiff.cases.model.case import Case, TensorSpec
from layerdiff.cases.model.dtypes import PRECISIONS
from layerdiff.cases.model.recipes import Recipe
from layerdiff.judge.filled_case import FilledCase, if_valid
from layerdiff.targets.subject import Subject

FEW_ELEMENTS = 200


class Probe(NamedTuple):
    filled: FilledCase
    seen: Observation


def on_unit_values(subject: Subject, filled: FilledCase, scale: float = 1, seed: int = 0) -> Probe | None:
    """The same call on values of unit size. None if those make no valid case."""
    plain = if_valid(filled.op, redrawn(filled, scale, seed))
    return Probe(plain, subject.observe(plain)) if plain else None


def unit_probes(subject: Subject, filled: FilledCase) -> Iterator[Probe]:
    """As many as it takes for the elements to have met every branch."""
    for seed in range(1 if filled.case.size > FEW_ELEMENTS else 4):
        if probe := on_unit_values(subject, filled, (-1) ** seed, seed):
            yield probe


def redrawn(filled: FilledCase, scale: float, seed: int) -> Case:
    """Plain values in the same signature, so that nothing is compiled. The first tensor has this scale."""
    seeds, case = itertools.count(100 * seed), filled.case

    def plain(spec: TensorSpec, name: str = "") -> TensorSpec:
        if spec.dtype not in PRECISIONS or name in filled.op.constant:
            return spec
        if domain := filled.op.domains_in(case).get(name):
            return replace(spec, recipe=replace(domain.tame, seed=next(seeds), period=spec.recipe.period))
        spread = scale if name == next(iter(case.tensors)) else 1
        return replace(spec, recipe=Recipe("normal", (0, spread), next(seeds), period=spec.recipe.period))

    tensors = {name: plain(spec, name) for name, spec in case.tensors.items()}
    cotangents = tuple(spec and plain(spec) for spec in case.cotangents)
    return replace(
        case, tensors=tensors, cotangents=cotangents, tangents={k: plain(t) for k, t in case.tangents.items()}
    )
