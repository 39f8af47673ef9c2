"""The same call with plain values or short axes, on which a probe sees whether a fault depends on those."""

from __future__ import annotations

import itertools
from dataclasses import replace

from .cases.case import Case, TensorSpec
from .cases.dtypes import PRECISIONS
from .cases.recipes import Recipe
from .judge import Judge

LONG_AXIS, SHORT_AXIS = 16, 6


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


def shortened(judge: Judge) -> Case | None:
    """With each long axis cut short. None if it has none, or if its options or indices do not fit the short ones."""
    case = judge.case
    if case.derivative or any(spec.recipe.kind == "literal" and spec.size >= LONG_AXIS for spec in case.specs):
        return None

    def cut(spec: TensorSpec) -> TensorSpec:
        recipe = spec.recipe
        if recipe.kind == "integers" and spec.dtype not in PRECISIONS:
            recipe = replace(recipe, arguments=(recipe.arguments[0], min(recipe.arguments[1], SHORT_AXIS - 1)))
        return replace(spec, shape=tuple(n if n < LONG_AXIS else SHORT_AXIS for n in spec.shape), recipe=recipe)

    forward = replace(case, differentiate=(), cotangents=()).map(cut)
    if all(spec.shape == case.tensors[name].shape for name, spec in forward.tensors.items()):
        return None
    try:
        outputs = Judge(judge.op, forward).expectation.want
    except ValueError:
        return None
    cotangents = tuple(spec and replace(cut(spec), shape=outputs[i].shape) for i, spec in enumerate(case.cotangents))
    return replace(forward, differentiate=case.differentiate, cotangents=cotangents)
