"""The same signature with plain values, on which a probe sees whether a fault depends on the values."""

from __future__ import annotations

import itertools
from dataclasses import replace

from .cases.case import Case, TensorSpec
from .cases.dtypes import PRECISIONS
from .cases.recipes import Recipe
from .judge import Judge


def redrawn(judge: Judge, scale: float, seed: int) -> Case:
    """Plain values in the same signature, so that nothing is compiled. The first tensor has this scale."""
    seeds, case = itertools.count(100 * seed), judge.case

    def plain(spec: TensorSpec, name: str = "") -> TensorSpec:
        if spec.dtype not in PRECISIONS or name in judge.op.constant:
            return spec
        if domain := judge.op.domains_in(case).get(name):
            return replace(spec, recipe=replace(domain.tame, seed=next(seeds), period=spec.recipe.period))
        spread = scale if name == next(iter(case.tensors)) else 1
        return replace(spec, recipe=Recipe("normal", (0, spread), next(seeds), period=spec.recipe.period))

    tensors = {name: plain(spec, name) for name, spec in case.tensors.items()}
    cotangents = tuple(spec and plain(spec) for spec in case.cotangents)
    return replace(
        case, tensors=tensors, cotangents=cotangents, tangents={k: plain(t) for k, t in case.tangents.items()}
    )
