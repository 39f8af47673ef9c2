"""Unit vectors as x times a reciprocal root, differentiated step by step. The root's cube underflows in float16."""

from __future__ import annotations

import functools

from layerdiff.reference.arrays import Array, namespace
from layerdiff.reference.definition import Result, standard
from layerdiff.reference.ops.distance import cosine_distance, cosine_similarity, similarity_by
from layerdiff.reference.ops.normalization_vectors import lp_normalize, normalize_weight, to_unit, weight_norm


def unit_by_reciprocal_root(x: Array, axis: int, eps: float, add_eps: bool = False) -> Result:
    xp = namespace(x)
    squares = (x * x).sum(axis=axis, keepdims=True)
    root = xp.sqrt(squares + eps if add_eps else squares)
    free = (root > eps) | add_eps
    r = 1 / xp.where(free, root, eps)

    def pullback(dy: Array) -> tuple[Array]:
        dsquares = (dy * x).sum(axis=axis, keepdims=True) * (r * r * r * -0.5)
        return (dy * r + xp.where(free, 2 * x * dsquares, 0),)

    return x * r, pullback


@standard(lp_normalize)
def normalize_by_reciprocal_root(x: Array, p: float, dim: int, eps: float) -> Result:
    return unit_by_reciprocal_root(x, dim, eps) if p == 2 else to_unit(x, dim, eps, p=p)


@standard(cosine_distance)
def distance_by_reciprocal_root(x: Array, x2: Array, dim: int, eps: float) -> Result:
    similarity, pullback = similarity_by(unit_by_reciprocal_root, x, x2, dim, eps, joint_eps=False)
    return 1 - similarity, lambda dy: pullback(-dy)


standard(weight_norm)(functools.partial(normalize_weight, unit_by_reciprocal_root))
standard(cosine_similarity)(functools.partial(similarity_by, unit_by_reciprocal_root))
