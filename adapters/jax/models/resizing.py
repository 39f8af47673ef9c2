"""Some primitives name their shapes. Those follow the operand, so that a large layer can be judged on fewer rows."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

Shape = Sequence[int]


def resized(name: str, params: Mapping[str, Any], before: Shape, now: Shape) -> dict[str, Any]:
    """The parameters to change for an operand that had the shape `before`. jax refuses what then does not fit."""
    if name == "broadcast_in_dim":
        shape = list(params["shape"])
        for place, old, new in zip(params["broadcast_dimensions"], before, now, strict=True):
            shape[place] = new if shape[place] == old else shape[place]
        return {"shape": tuple(shape)}
    if name == "slice":
        limits = zip(params["limit_indices"], before, now, strict=True)
        return {"limit_indices": tuple(new if limit == old else limit for limit, old, new in limits)}
    if name == "reshape" and params["dimensions"] is None:
        return {"new_sizes": _reshaped(params["new_sizes"], before, now)}
    return {}


def _reshaped(sizes: Shape, before: Shape, now: Shape) -> tuple[int, ...]:
    """An axis that is kept, or merged with others, shrinks the one that holds it."""
    found, ends = list(sizes), list(itertools.accumulate(sizes, operator.mul))
    for end, old, new in zip(itertools.accumulate(before, operator.mul), before, now, strict=True):
        if old != new:
            place = next(place for place, reached in enumerate(ends) if reached >= end)
            found[place] = found[place] * new // old
    return tuple(found)
